/* A scripted libnvidia-ml, for tests and benchmarks. Its cards are simulated, and are named so.
 *
 *   cc -shared -fPIC -O2 -o DIR/libnvidia-ml.so.1 nvml.c
 *
 * -DOLD_DRIVER leaves out the second memory query, MIG, events, and the newest temperature, clock-event and process
 * queries. -DBARE also leaves out the encoder, the decoder, power, throttling, ECC, the minor number and the extras.
 * -DNEW_DRIVER leaves out the temperature and throttle queries that NVML 13 deprecates.
 *
 * The script is the library's path plus ".script". Every call checks it with one fstat, so a change takes effect at
 * once. Write a new file and rename it over the old one, so that no call sees half of it. Its lines:
 *
 *   init CODE         nvmlInit fails with this NVML code (9: no driver, 4: no permission, 18: version mismatch)
 *   driver VERSION    default 560.35.03
 *   fixed             the number of cards is the one at nvmlInit, as in the real library
 *   log PATH          appends "QUERY INDEX" to PATH for each call about a card, and "init 0" and "shutdown 0"
 *   card KEY=VALUE... the next card, up to 1,024. A bare "card" is a healthy, idle one.
 *
 * A card's keys, with their defaults:
 *
 *   bus=INDEX+1       its address is DOMAIN:BUS:00.0; a bus over 255 carries into the domain
 *   domain=0
 *   uuid=GPU-51a1a7ed-0000-4000-8000-<domain * 256 + bus, as 12 hex digits>
 *   name=Simulated_GPU   an underscore stands for a space
 *   total=24564       MiB. "unsupported", with GB10 in the name, makes it a unified-memory part.
 *   used=1000         MiB. The first version of the memory query adds 400 for the driver's reserve.
 *   util=5 encoder=0 decoder=0 temp=50 power=120 (W) throttle=0 (NVML's mask)
 *   corrected=unsupported uncorrected=unsupported   ECC counts
 *   mig=0             1 makes util, encoder and decoder unsupported
 *   events=0          an error here fails the registration for events
 *   open=0            an error here fails the call for the card's handle
 *   xids=             such as 48,79. A listener gets those that are appended after it registered.
 *   delay=0           milliseconds that each measurement takes
 *   slow=             KEY:MILLISECONDS that this one measurement takes, such as fan:5000
 *   memory2=0         an error here fails the second version of the memory query alone
 *   reset=unsupported the recovery action: 0 is none, and 1 asks for a reset
 *   extras=0          1 gives the keys below their defaults, and reset its 0. Otherwise each is unsupported unless set.
 *     core_clock=2520 memory_clock=10501 (MHz) memory_temp=64 energy=123456 (J) power_limit=450 (W) fan=35
 *     pcie_gen=4 pcie_width=8 pcie_max_width=16 replays=3 pcie_rx=9000 pcie_tx=5000 (bytes, in 32 bits)
 *     nvlink_rx=70 nvlink_tx=30 (KiB) remapped=2 (corrected; 1 more is uncorrected) remap_pending=0 remap_failed=0
 *     memory_util=7 (0 without extras)
 *     processes=1     how many compute processes, with pids from 4242 and 100 MiB each. The first also does graphics.
 *     memory_max=95 retire_pending=0 compute_mode=0 (2 is Prohibited)
 *     fabric=0        1 is not started, 2 in progress, 3 completed, and 4 completed with an error
 *     mps=0           how many MPS clients, with pids from 5252
 *   fault=ok          lost: the handle and measurements fail; hang: measurements block until the script changes that;
 *                     crash: measurements raise SIGSEGV
 *
 * In place of a measurement's number, an error: unsupported, denied, unknown, lost, or NVML's code negated. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef BARE
#define OLD_DRIVER
#endif

enum { SUCCESS = 0, INVALID = 2, UNSUPPORTED = 3, DENIED = 4, TOO_SMALL = 7, TIMEOUT = 10, LOST = 15, UNKNOWN = 999 };
enum { MAX_CARDS = 1024, MAX_XIDS = 128, RESERVE_MIB = 400, XID_EVENT = 8 };
enum { BUS, DOMAIN, TOTAL, USED, UTIL, ENCODER, DECODER, TEMP, POWER, THROTTLE, CORRECTED, UNCORRECTED, MIG, EVENTS,
       OPEN, DELAY, MEMORY2, EXTRAS, RESET, CORE_CLOCK, MEMORY_CLOCK, MEMORY_TEMP, ENERGY, POWER_LIMIT, FAN, PCIE_GEN,
       PCIE_WIDTH, PCIE_MAX_WIDTH, REPLAYS, PCIE_RX, PCIE_TX, NVLINK_RX, NVLINK_TX, REMAPPED, REMAP_PENDING,
       REMAP_FAILED, MEMORY_UTIL, PROCESSES, MPS, MEMORY_MAX, RETIRE_PENDING, COMPUTE_MODE, FABRIC, KEYS,
       FIRST_EXTRA = RESET };
static const char *const KEY_NAMES[KEYS] = {"bus", "domain", "total", "used", "util", "encoder", "decoder", "temp",
    "power", "throttle", "corrected", "uncorrected", "mig", "events", "open", "delay", "memory2", "extras", "reset",
    "core_clock", "memory_clock", "memory_temp", "energy", "power_limit", "fan", "pcie_gen", "pcie_width",
    "pcie_max_width", "replays", "pcie_rx", "pcie_tx", "nvlink_rx", "nvlink_tx", "remapped", "remap_pending",
    "remap_failed", "memory_util", "processes", "mps", "memory_max", "retire_pending", "compute_mode", "fabric"};
static const int EXTRA_DEFAULTS[KEYS] = {[CORE_CLOCK] = 2520, [MEMORY_CLOCK] = 10501, [MEMORY_TEMP] = 64,
    [ENERGY] = 123456, [POWER_LIMIT] = 450, [FAN] = 35, [PCIE_GEN] = 4, [PCIE_WIDTH] = 8, [PCIE_MAX_WIDTH] = 16,
    [REPLAYS] = 3, [PCIE_RX] = 9000, [PCIE_TX] = 5000, [NVLINK_RX] = 70, [NVLINK_TX] = 30, [REMAPPED] = 2,
    [MEMORY_UTIL] = 7, [PROCESSES] = 1, [MEMORY_MAX] = 95};
static const long long UNSET = LLONG_MIN;

typedef unsigned long long u64;
/* A card's index plus one. */
typedef uintptr_t Handle;
typedef struct {
  long long values[KEYS]; /* An error is its code, negated. */
  char uuid[64], name[64], fault[8];
  unsigned char xids[MAX_XIDS];
  unsigned xid_count;
  int slow_key, slow_ms;
} Card;

static struct { int init, fixed; unsigned count; char driver[32], log[PATH_MAX]; } script;
static Card cards[MAX_CARDS];
static unsigned count_at_init, users;
/* Kept open, so that being replaced shows as a link count of 0. */
static FILE *source;
static struct stat source_seen;
/* Guards all of the above, as the library is called from several threads. No measurement sleeps while it holds it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static long long parse_value(const char *text) {
  if (!strcmp(text, "unsupported")) return -UNSUPPORTED;
  if (!strcmp(text, "denied")) return -DENIED;
  if (!strcmp(text, "unknown")) return -UNKNOWN;
  if (!strcmp(text, "lost")) return -LOST;
  return strtoll(text, NULL, 0);
}

static u64 location(const Card *card) { return card->values[DOMAIN] * 256 + card->values[BUS]; }

/* KEYS if there is none. */
static int key_named(const char *name) {
  int key = 0;
  while (key < KEYS && strcmp(name, KEY_NAMES[key])) key++;
  return key;
}

static void parse_card(char *words) {
  Card *card = &cards[script.count++];
  *card = (Card){.name = "Simulated GPU", .values = {[BUS] = script.count, [TOTAL] = 24564, [USED] = 1000, [UTIL] = 5,
      [TEMP] = 50, [POWER] = 120, [CORRECTED] = -UNSUPPORTED, [UNCORRECTED] = -UNSUPPORTED}};
  for (int i = FIRST_EXTRA; i < KEYS; i++) card->values[i] = UNSET;
  for (char *value; (value = strsep(&words, " \n"));) {
    const char *key = strsep(&value, "=");
    if (!value) continue;
    if (!strcmp(key, "uuid")) snprintf(card->uuid, sizeof card->uuid, "%s", value);
    if (!strcmp(key, "name")) snprintf(card->name, sizeof card->name, "%s", value);
    if (!strcmp(key, "fault")) snprintf(card->fault, sizeof card->fault, "%s", value);
    if (!strcmp(key, "xids"))
      while (value && *value && card->xid_count < MAX_XIDS) card->xids[card->xid_count++] = atoi(strsep(&value, ","));
    if (!strcmp(key, "slow")) {
      card->slow_key = key_named(strsep(&value, ":"));
      card->slow_ms = value ? atoi(value) : 0;
    }
    int known = key_named(key);
    if (known < KEYS) card->values[known] = parse_value(value);
  }
  for (int i = FIRST_EXTRA; i < KEYS; i++)
    if (card->values[i] == UNSET) card->values[i] = card->values[EXTRAS] ? EXTRA_DEFAULTS[i] : -UNSUPPORTED;
  for (char *gap; (gap = strchr(card->name, '_'));) *gap = ' ';
  if (!*card->uuid) snprintf(card->uuid, sizeof card->uuid, "GPU-51a1a7ed-0000-4000-8000-%012llx", location(card));
  if (card->values[MIG] == 1) card->values[UTIL] = card->values[ENCODER] = card->values[DECODER] = -UNSUPPORTED;
}

__attribute__((destructor)) static void close_source(void) {
  if (source) fclose(source);
  source = NULL;
}

static void read_script_if_changed(void) {
  struct stat now;
  if (source && !fstat(fileno(source), &now) && now.st_nlink && now.st_size == source_seen.st_size &&
      !memcmp(&now.st_mtim, &source_seen.st_mtim, sizeof now.st_mtim))
    return;
  close_source();
  memset(&script, 0, sizeof script);
  strcpy(script.driver, "560.35.03");
  Dl_info self;
  char line[PATH_MAX];
  dladdr((void *)read_script_if_changed, &self);
  snprintf(line, sizeof line, "%s.script", self.dli_fname);
  if (!(source = fopen(line, "re"))) return;
  fstat(fileno(source), &source_seen);
  while (fgets(line, sizeof line, source)) {
    sscanf(line, "init %d", &script.init);
    sscanf(line, "driver %31s", script.driver);
    sscanf(line, "log %4095[^\n]", script.log);
    script.fixed |= !strncmp(line, "fixed", 5);
    if (!strncmp(line, "card", 4) && script.count < MAX_CARDS) parse_card(line + 4);
  }
}

static void lock_script(void) {
  pthread_mutex_lock(&lock);
  read_script_if_changed();
}

static void unlock_script(void) { pthread_mutex_unlock(&lock); }

static void note(const char *query, unsigned index) {
  FILE *log = *script.log ? fopen(script.log, "ae") : NULL;
  if (!log) return;
  fprintf(log, "%s %u\n", query, index);
  fclose(log);
}

/* This thread's copy of the card that it last asked about. */
static __thread Card found;

static Card *find(Handle handle, const char *query) {
  lock_script();
  note(query, handle - 1);
  int exists = handle && handle <= script.count;
  if (exists) found = cards[handle - 1];
  unlock_script();
  return exists ? &found : NULL;
}

static int error_in(const Card *card, int key) {
  if (!strcmp(card->fault, "lost")) return LOST;
  return card->values[key] < 0 ? -card->values[key] : SUCCESS;
}

static int measure(Handle handle, int key, u64 *out) {
  Card *card = find(handle, KEY_NAMES[key]);
  while (card && !strcmp(card->fault, "hang")) {
    usleep(100000);
    card = find(handle, "hang");
  }
  if (!card) return LOST;
  if (!strcmp(card->fault, "crash")) {
    signal(SIGSEGV, SIG_DFL);
    raise(SIGSEGV);
  }
  if (card->values[DELAY] > 0) usleep(card->values[DELAY] * 1000);
  if (card->slow_ms && card->slow_key == key) usleep(card->slow_ms * 1000);
  *out = card->values[key];
  return error_in(card, key);
}

static int measure_scaled(Handle handle, int key, unsigned scale, unsigned *out) {
  u64 value = 0;
  int status = measure(handle, key, &value);
  *out = value * scale;
  return status;
}

static int measure_memory(Handle handle, u64 *total, u64 *used) {
  int status = measure(handle, TOTAL, total);
  if (status) return status;
  *total <<= 20;
  *used = (u64)found.values[USED] << 20;
  return error_in(&found, USED);
}

static int copy(char *out, unsigned size, const char *text) {
  snprintf(out, size, "%s", text);
  return SUCCESS;
}

int nvmlInit_v2(void) {
  lock_script();
  note("init", 0);
  int status = script.init;
  if (!status && !users++) count_at_init = script.count;
  unlock_script();
  return status;
}

int nvmlShutdown(void) {
  pthread_mutex_lock(&lock);
  note("shutdown", 0);
  users--;
  unlock_script();
  return SUCCESS;
}

const char *nvmlErrorString(int code) { return code ? "simulated error" : "success"; }

int nvmlSystemGetDriverVersion(char *out, unsigned size) {
  lock_script();
  copy(out, size, script.driver);
  unlock_script();
  return SUCCESS;
}

int nvmlDeviceGetCount_v2(unsigned *out) {
  lock_script();
  *out = script.fixed ? count_at_init : script.count;
  unlock_script();
  return SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Handle *out) {
  Card *card = find(*out = (Handle)index + 1, "open");
  return card ? error_in(card, OPEN) : INVALID;
}

int nvmlDeviceGetName(Handle handle, char *out, unsigned size) {
  Card *card = find(handle, "name");
  return card ? copy(out, size, card->name) : LOST;
}

int nvmlDeviceGetUUID(Handle handle, char *out, unsigned size) {
  Card *card = find(handle, "uuid");
  return card ? copy(out, size, card->uuid) : LOST;
}

typedef struct { char short_id[16]; unsigned domain, bus, device, device_id, subsystem_id; char id[32]; } PciInfo;

int nvmlDeviceGetPciInfo_v3(Handle handle, PciInfo *out) {
  Card *card = find(handle, "pci");
  if (!card) return LOST;
  *out = (PciInfo){.domain = location(card) / 256, .bus = location(card) % 256, .device_id = 0x10de};
  snprintf(out->short_id, sizeof out->short_id, "%04X:%02X:00.0", out->domain & 0xffff, out->bus);
  snprintf(out->id, sizeof out->id, "%08X:%02X:00.0", out->domain, out->bus);
  return SUCCESS;
}

typedef struct { u64 total, free, used; } Memory;

int nvmlDeviceGetMemoryInfo(Handle handle, Memory *out) {
  int status = measure_memory(handle, &out->total, &out->used);
  out->used += (u64)RESERVE_MIB << 20;
  out->free = out->total - out->used;
  return status;
}

typedef struct { unsigned gpu, memory; } Utilization;

int nvmlDeviceGetUtilizationRates(Handle handle, Utilization *out) {
  int status = measure_scaled(handle, UTIL, 1, &out->gpu);
  out->memory = found.values[MEMORY_UTIL] > 0 ? found.values[MEMORY_UTIL] : 0;
  return status;
}

#ifndef NEW_DRIVER
int nvmlDeviceGetTemperature(Handle handle, int sensor, unsigned *out) {
  return sensor ? INVALID : measure_scaled(handle, TEMP, 1, out);
}
#endif

#ifndef BARE
int nvmlDeviceGetMinorNumber(Handle handle, unsigned *out) {
  *out = handle - 1;
  return find(handle, "minor") ? SUCCESS : LOST;
}

int nvmlDeviceGetEncoderUtilization(Handle handle, unsigned *out, unsigned *period_us) {
  *period_us = 200000;
  return measure_scaled(handle, ENCODER, 1, out);
}

int nvmlDeviceGetDecoderUtilization(Handle handle, unsigned *out, unsigned *period_us) {
  *period_us = 200000;
  return measure_scaled(handle, DECODER, 1, out);
}

int nvmlDeviceGetPowerUsage(Handle handle, unsigned *out) { return measure_scaled(handle, POWER, 1000, out); }

#ifndef NEW_DRIVER
int nvmlDeviceGetCurrentClocksThrottleReasons(Handle handle, u64 *out) { return measure(handle, THROTTLE, out); }
#endif

int nvmlDeviceGetTotalEccErrors(Handle handle, int uncorrected, int lifetime, u64 *out) {
  return lifetime ? UNSUPPORTED : measure(handle, uncorrected ? UNCORRECTED : CORRECTED, out);
}

/* Like measure_scaled, but one that is switched off answers at once: a card's delay and fault don't apply to it. */
static int extra(Handle handle, int key, unsigned scale, unsigned *out) {
  lock_script();
  int is_off = handle && handle <= script.count && cards[handle - 1].values[key] == -UNSUPPORTED;
  unlock_script();
  return is_off ? UNSUPPORTED : measure_scaled(handle, key, scale, out);
}

int nvmlDeviceGetClockInfo(Handle handle, int clock, unsigned *out) {
  enum { MEMORY = 2 };
  return extra(handle, clock == MEMORY ? MEMORY_CLOCK : CORE_CLOCK, 1, out);
}

int nvmlDeviceGetTotalEnergyConsumption(Handle handle, u64 *out) {
  unsigned joules = 0;
  int status = extra(handle, ENERGY, 1, &joules);
  *out = joules * 1000ULL;
  return status;
}

int nvmlDeviceGetEnforcedPowerLimit(Handle handle, unsigned *out) { return extra(handle, POWER_LIMIT, 1000, out); }

int nvmlDeviceGetFanSpeed_v2(Handle handle, unsigned fan, unsigned *out) {
  return fan ? INVALID : extra(handle, FAN, 1, out);
}

int nvmlDeviceGetCurrPcieLinkGeneration(Handle handle, unsigned *out) { return extra(handle, PCIE_GEN, 1, out); }

int nvmlDeviceGetCurrPcieLinkWidth(Handle handle, unsigned *out) { return extra(handle, PCIE_WIDTH, 1, out); }

int nvmlDeviceGetMaxPcieLinkWidth(Handle handle, unsigned *out) { return extra(handle, PCIE_MAX_WIDTH, 1, out); }

int nvmlDeviceGetPcieReplayCounter(Handle handle, unsigned *out) { return extra(handle, REPLAYS, 1, out); }

int nvmlDeviceGetRemappedRows(Handle handle, unsigned *corrected, unsigned *uncorrected, unsigned *pending,
                              unsigned *failed) {
  int status = extra(handle, REMAPPED, 1, corrected);
  *uncorrected = 1;
  *pending = found.values[REMAP_PENDING] > 0;
  *failed = found.values[REMAP_FAILED] > 0;
  return status;
}

int nvmlDeviceGetRetiredPagesPendingStatus(Handle handle, unsigned *out) { return extra(handle, RETIRE_PENDING, 1, out); }

int nvmlDeviceGetComputeMode(Handle handle, unsigned *out) { return extra(handle, COMPUTE_MODE, 1, out); }

int nvmlDeviceGetTemperatureThreshold(Handle handle, int threshold, unsigned *out) {
  enum { MEM_MAX = 2 };
  return threshold == MEM_MAX ? extra(handle, MEMORY_MAX, 1, out) : UNSUPPORTED;
}

typedef struct { unsigned char cluster[16]; int status; unsigned clique; unsigned char state; } Fabric;

static int fabric(Handle handle, Fabric *out) {
  enum { COMPLETED = 3 };
  unsigned stage = 0;
  int status = extra(handle, FABRIC, 1, &stage);
  *out = (Fabric){.state = stage > COMPLETED ? COMPLETED : stage, .status = stage > COMPLETED ? TIMEOUT : SUCCESS};
  return status;
}

#ifdef OLD_DRIVER
int nvmlDeviceGetGpuFabricInfo(Handle handle, Fabric *out) { return fabric(handle, out); }
#else
typedef struct { unsigned version; Fabric fabric; unsigned health; } Fabric2;

int nvmlDeviceGetGpuFabricInfoV(Handle handle, Fabric2 *out) {
  enum { VERSION_2 = 2 << 24 | sizeof(Fabric2) };
  return out->version == VERSION_2 ? fabric(handle, &out->fabric) : INVALID;
}
#endif

typedef struct { unsigned id, scope; long long time, latency; int type, status; u64 value; } Field;

/* KEYS for a field that isn't simulated. NVLink is simulated only as the sum over all links. */
static int key_of(const Field *field) {
  switch (field->id) {
    case 82: return MEMORY_TEMP;
    case 138: return field->scope == UINT_MAX ? NVLINK_TX : KEYS;
    case 139: return field->scope == UINT_MAX ? NVLINK_RX : KEYS;
    case 197: return PCIE_TX;
    case 198: return PCIE_RX;
    case 230: return RESET;
    default: return KEYS;
  }
}

int nvmlDeviceGetFieldValues(Handle handle, int count, Field *fields) {
  enum { UNSIGNED_INT = 1, UNSIGNED_LONG_LONG = 3 };
  for (Field *field = fields; field < fields + count; field++) {
    int key = key_of(field);
    unsigned value = 0;
    field->status = key == KEYS ? UNSUPPORTED : extra(handle, key, 1, &value);
    field->type = key == NVLINK_TX || key == NVLINK_RX ? UNSIGNED_LONG_LONG : UNSIGNED_INT;
    field->value = value;
  }
  return SUCCESS;
}

typedef struct { unsigned pid; u64 memory; unsigned gpu_instance, compute_instance; } Process;

static int list_processes(Handle handle, int key, unsigned most, unsigned *count, Process *out) {
  unsigned room = *count;
  int status = extra(handle, key, 1, count);
  if (status) return status;
  if (*count > most) *count = most;
  if (*count > room) return TOO_SMALL;
  for (unsigned i = 0; i < *count; i++) out[i] = (Process){(key == MPS ? 5252 : 4242) + i, 100 << 20, UINT_MAX, UINT_MAX};
  return SUCCESS;
}

int nvmlDeviceGetComputeRunningProcesses_v2(Handle handle, unsigned *count, Process *out) {
  return list_processes(handle, PROCESSES, UINT_MAX, count, out);
}

int nvmlDeviceGetGraphicsRunningProcesses_v2(Handle handle, unsigned *count, Process *out) {
  return list_processes(handle, PROCESSES, 1, count, out);
}
#endif

#ifndef OLD_DRIVER
typedef struct { unsigned version; u64 total, reserved, free, used; } Memory2;

int nvmlDeviceGetMemoryInfo_v2(Handle handle, Memory2 *out) {
  int status = measure_memory(handle, &out->total, &out->used);
  out->reserved = (u64)RESERVE_MIB << 20;
  out->free = out->total - out->reserved - out->used;
  return status ? status : error_in(&found, MEMORY2);
}

typedef struct { unsigned version; int sensor; unsigned celsius; } Temperature;

int nvmlDeviceGetTemperatureV(Handle handle, Temperature *out) {
  enum { VERSION_1 = 1 << 24 | sizeof(Temperature) };
  return out->version != VERSION_1 || out->sensor ? INVALID : measure_scaled(handle, TEMP, 1, &out->celsius);
}

int nvmlDeviceGetCurrentClocksEventReasons(Handle handle, u64 *out) { return measure(handle, THROTTLE, out); }

int nvmlDeviceGetComputeRunningProcesses_v3(Handle handle, unsigned *count, Process *out) {
  return list_processes(handle, PROCESSES, UINT_MAX, count, out);
}

int nvmlDeviceGetGraphicsRunningProcesses_v3(Handle handle, unsigned *count, Process *out) {
  return list_processes(handle, PROCESSES, 1, count, out);
}

int nvmlDeviceGetMPSComputeRunningProcesses_v3(Handle handle, unsigned *count, Process *out) {
  return list_processes(handle, MPS, UINT_MAX, count, out);
}

int nvmlDeviceGetMigMode(Handle handle, unsigned *current, unsigned *pending) {
  int status = measure_scaled(handle, MIG, 1, current);
  *pending = *current;
  return status;
}

/* For each card: 0 if it isn't registered, else one more than the number of its XIDs that are past. */
typedef struct { unsigned char next[MAX_CARDS]; } EventSet;
typedef struct { Handle device; u64 type, data; unsigned gpu_instance, compute_instance; } Event;

int nvmlEventSetCreate(EventSet **out) { return (*out = calloc(1, sizeof **out)) ? SUCCESS : UNKNOWN; }

int nvmlEventSetFree(EventSet *set) {
  free(set);
  return SUCCESS;
}

int nvmlDeviceRegisterEvents(Handle handle, u64 types, EventSet *set) {
  Card *card = find(handle, "events");
  int status = card ? error_in(card, EVENTS) : LOST;
  if (!status && types & XID_EVENT) set->next[handle - 1] = card->xid_count + 1;
  return status;
}

int nvmlEventSetWait_v2(EventSet *set, Event *out, unsigned timeout_ms) {
  lock_script();
  for (unsigned i = 0; i < script.count; i++)
    if (set->next[i] && set->next[i] <= cards[i].xid_count) {
      *out = (Event){i + 1, XID_EVENT, cards[i].xids[set->next[i]++ - 1], UINT_MAX, UINT_MAX};
      unlock_script();
      return SUCCESS;
    }
  unlock_script();
  if (timeout_ms) usleep(timeout_ms * 1000);
  return TIMEOUT;
}
#endif
