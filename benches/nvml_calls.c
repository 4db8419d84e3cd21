/* What each NVML call costs on a real card. It only reads.
 *
 *   cc -O2 -I/usr/local/cuda/include -o nvml_calls benches/nvml_calls.c -l:libnvidia-ml.so.1 && ./nvml_calls
 *
 * Needs the header of CUDA 13 and a driver to match. Each round makes every call once on card 0, and the rounds are a
 * second apart, as the agent's are: in a tight loop, the library would answer some calls from a cache. */
#include <nvml.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { ROUNDS = 21, MAX_CALLS = 64, MAX_PROCESSES = 64 };

typedef struct {
  const char *name;
  nvmlReturn_t status;
  double wall_us[ROUNDS], cpu_us[ROUNDS];
} Call;

static Call calls[MAX_CALLS];
static int call_count, this_round;
static nvmlDevice_t card;
static nvmlEventSet_t events;

static double microseconds(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

#define TIME(label, expression)                                                  \
  do {                                                                           \
    Call *call = &calls[call_count++];                                           \
    double cpu = microseconds(CLOCK_PROCESS_CPUTIME_ID);                         \
    double wall = microseconds(CLOCK_MONOTONIC);                                 \
    call->status = (expression);                                                 \
    call->wall_us[this_round] = microseconds(CLOCK_MONOTONIC) - wall;            \
    call->cpu_us[this_round] = microseconds(CLOCK_PROCESS_CPUTIME_ID) - cpu;     \
    call->name = label;                                                          \
  } while (0)

/* Asks for `count` fields with consecutive ids. The scope means "over all links" to the NVLink fields. */
static nvmlReturn_t fields(unsigned first, int count, unsigned scope) {
  nvmlFieldValue_t values[8] = {0};
  for (int i = 0; i < count; i++) values[i] = (nvmlFieldValue_t){.fieldId = first + i, .scopeId = scope};
  nvmlReturn_t status = nvmlDeviceGetFieldValues(card, count, values);
  return status ? status : values[0].nvmlReturn;
}

static nvmlReturn_t processes(nvmlReturn_t (*list)(nvmlDevice_t, unsigned *, nvmlProcessInfo_t *)) {
  nvmlProcessInfo_t found[MAX_PROCESSES];
  unsigned count = MAX_PROCESSES;
  return list(card, &count, found);
}

static void one_round(void) {
  unsigned a, b, c, d;
  unsigned long long wide;
  char text[96];
  nvmlUtilization_t utilization;
  nvmlMemory_t memory;
  nvmlMemory_v2_t memory_v2 = {.version = nvmlMemory_v2};
  nvmlTemperature_t temperature = {.version = nvmlTemperature_v1};
  nvmlPciInfo_t pci;
  nvmlEventData_t event;
  call_count = 0;
  TIME("utilization", nvmlDeviceGetUtilizationRates(card, &utilization));
  TIME("memory v2", nvmlDeviceGetMemoryInfo_v2(card, &memory_v2));
  TIME("memory v1", nvmlDeviceGetMemoryInfo(card, &memory));
  TIME("encoder", nvmlDeviceGetEncoderUtilization(card, &a, &b));
  TIME("decoder", nvmlDeviceGetDecoderUtilization(card, &a, &b));
  TIME("temperature", nvmlDeviceGetTemperatureV(card, &temperature));
  TIME("power", nvmlDeviceGetPowerUsage(card, &a));
  TIME("clock events", nvmlDeviceGetCurrentClocksEventReasons(card, &wide));
  TIME("XID poll", nvmlEventSetWait_v2(events, &event, 0));
  TIME("recovery action field", fields(NVML_FI_DEV_GET_GPU_RECOVERY_ACTION, 1, 0));
  TIME("remapped rows", nvmlDeviceGetRemappedRows(card, &a, &b, &c, &d));
  TIME("remap pending+failed fields", fields(NVML_FI_DEV_REMAPPED_PENDING, 2, 0));
  TIME("remap count fields", fields(NVML_FI_DEV_REMAPPED_COR, 2, 0));
  TIME("ECC corrected", nvmlDeviceGetTotalEccErrors(card, NVML_MEMORY_ERROR_TYPE_CORRECTED, NVML_VOLATILE_ECC, &wide));
  TIME("ECC uncorrected", nvmlDeviceGetTotalEccErrors(card, NVML_MEMORY_ERROR_TYPE_UNCORRECTED, NVML_VOLATILE_ECC, &wide));
  TIME("SM clock", nvmlDeviceGetClockInfo(card, NVML_CLOCK_SM, &a));
  TIME("memory clock", nvmlDeviceGetClockInfo(card, NVML_CLOCK_MEM, &a));
  TIME("memory temperature field", fields(NVML_FI_DEV_MEMORY_TEMP, 1, 0));
  TIME("energy", nvmlDeviceGetTotalEnergyConsumption(card, &wide));
  TIME("power limit", nvmlDeviceGetEnforcedPowerLimit(card, &a));
  TIME("fan", nvmlDeviceGetFanSpeed_v2(card, 0, &a));
  TIME("PCIe generation", nvmlDeviceGetCurrPcieLinkGeneration(card, &a));
  TIME("PCIe width", nvmlDeviceGetCurrPcieLinkWidth(card, &a));
  TIME("PCIe max width", nvmlDeviceGetMaxPcieLinkWidth(card, &a));
  TIME("PCIe replays", nvmlDeviceGetPcieReplayCounter(card, &a));
  TIME("PCIe byte fields", fields(NVML_FI_DEV_PCIE_COUNT_TX_BYTES, 2, 0));
  TIME("PCIe throughput", nvmlDeviceGetPcieThroughput(card, NVML_PCIE_UTIL_RX_BYTES, &a));
  TIME("NVLink byte fields", fields(NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX, 2, -1u));
  TIME("compute processes", processes(nvmlDeviceGetComputeRunningProcesses_v3));
  TIME("graphics processes", processes(nvmlDeviceGetGraphicsRunningProcesses_v3));
  TIME("MIG mode", nvmlDeviceGetMigMode(card, &a, &b));
  TIME("card count", nvmlDeviceGetCount_v2(&a));
  TIME("name", nvmlDeviceGetName(card, text, sizeof text));
  TIME("UUID", nvmlDeviceGetUUID(card, text, sizeof text));
  TIME("PCI address", nvmlDeviceGetPciInfo_v3(card, &pci));
  TIME("minor number", nvmlDeviceGetMinorNumber(card, &a));
  TIME("driver version", nvmlSystemGetDriverVersion(text, sizeof text));
}

static int ascending(const void *left, const void *right) {
  double difference = *(const double *)left - *(const double *)right;
  return (difference > 0) - (difference < 0);
}

static void print_calls(int rounds) {
  printf("%-28s %10s %10s %10s  %s\n", "call", "median us", "max us", "CPU us", "answer");
  for (Call *call = calls; call < calls + call_count; call++) {
    qsort(call->wall_us, rounds, sizeof(double), ascending);
    qsort(call->cpu_us, rounds, sizeof(double), ascending);
    printf("%-28s %10.0f %10.0f %10.0f  %s\n", call->name, call->wall_us[rounds / 2], call->wall_us[rounds - 1],
           call->cpu_us[rounds / 2], nvmlErrorString(call->status));
  }
}

static void print_memory(const char *when) {
  char line[256];
  FILE *status = fopen("/proc/self/status", "r");
  while (status && fgets(line, sizeof line, status))
    if (!strncmp(line, "RssAnon:", 8)) printf("private memory %s:%s", when, line + 8);
  if (status) fclose(status);
}

int main(void) {
  print_memory("before nvmlInit");
  TIME("init", nvmlInit_v2());
  TIME("open", nvmlDeviceGetHandleByIndex_v2(0, &card));
  TIME("create event set", nvmlEventSetCreate(&events));
  TIME("register for XIDs", nvmlDeviceRegisterEvents(card, nvmlEventTypeXidCriticalError, events));
  print_calls(1);
  print_memory("with a card open");
  if (calls[0].status || calls[1].status) return 1;

  for (this_round = 0; this_round < ROUNDS; this_round++) {
    sleep(1);
    one_round();
  }
  print_calls(ROUNDS);
  print_memory("at the end");
  return nvmlShutdown();
}
