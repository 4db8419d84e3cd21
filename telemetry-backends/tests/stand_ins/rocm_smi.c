/* A scripted librocm_smi64, for tests. Its cards are simulated. -DROCM_5 leaves out the socket power query, and
 * -DROCM_5_2 the function that marks a later release.
 *
 * The script is the library's path plus ".script", and is read on every call. Each line is a card:
 *
 *   PCI_ID TOTAL_BYTES USED_BYTES BUSY_PERCENT EDGE_MILLI_C JUNCTION_MILLI_C AVERAGE_MICRO_W SOCKET_MICRO_W
 *
 * A negative number makes that query fail with the status: -2 is unsupported, -4 denied. As in the real library, the
 * number of cards is the one at rsmi_init. Without a script, rsmi_init fails. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>

enum { SUCCESS = 0, INVALID = 1, INIT_ERROR = 8 };
enum { PCI_ID, TOTAL, USED, BUSY, EDGE, JUNCTION, AVERAGE, SOCKET, COLUMNS };

static uint32_t count, users;

static FILE *open_script(void) {
  Dl_info self;
  char path[PATH_MAX];
  dladdr((void *)open_script, &self);
  snprintf(path, sizeof path, "%s.script", self.dli_fname);
  return fopen(path, "re");
}

static int look_up(uint32_t index, unsigned column, uint64_t *out) {
  FILE *script = open_script();
  if (!script) return INIT_ERROR;
  long long value = 0;
  unsigned left = index * COLUMNS + column + 1;
  while (left && fscanf(script, "%lli", &value) == 1) left--;
  fclose(script);
  *out = value;
  return left ? INVALID : value < 0 ? -value : SUCCESS;
}

int rsmi_init(uint64_t flags) {
  uint64_t id;
  if (flags) return INVALID;
  if (look_up(0, PCI_ID, &id) == INIT_ERROR) return INIT_ERROR;
  if (!users++)
    for (count = 0; look_up(count, PCI_ID, &id) != INVALID;) count++;
  return SUCCESS;
}

int rsmi_shut_down(void) {
  users--;
  return SUCCESS;
}

int rsmi_num_monitor_devices(uint32_t *out) {
  *out = count;
  return SUCCESS;
}

int rsmi_dev_pci_id_get(uint32_t index, uint64_t *out) { return look_up(index, PCI_ID, out); }

int rsmi_dev_memory_total_get(uint32_t index, int kind, uint64_t *out) {
  return kind ? INVALID : look_up(index, TOTAL, out);
}

int rsmi_dev_memory_usage_get(uint32_t index, int kind, uint64_t *out) {
  return kind ? INVALID : look_up(index, USED, out);
}

int rsmi_dev_busy_percent_get(uint32_t index, uint32_t *out) {
  uint64_t value = 0;
  int status = look_up(index, BUSY, &value);
  *out = value;
  return status;
}

int rsmi_dev_temp_metric_get(uint32_t index, uint32_t sensor, int metric, int64_t *out) {
  return metric || sensor > 1 ? INVALID : look_up(index, EDGE + sensor, (uint64_t *)out);
}

int rsmi_dev_power_ave_get(uint32_t index, uint32_t sensor, uint64_t *out) {
  return sensor ? INVALID : look_up(index, AVERAGE, out);
}

#ifndef ROCM_5
int rsmi_dev_current_socket_power_get(uint32_t index, uint64_t *out) { return look_up(index, SOCKET, out); }
#endif

#ifndef ROCM_5_2
int rsmi_dev_compute_partition_get(uint32_t index, char *out, uint32_t size) { return INVALID; }
#endif
