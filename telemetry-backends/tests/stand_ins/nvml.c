/* A scripted libnvidia-ml, for tests and benchmarks. Its cards are simulated, and are named so.
 *
 *   cc -shared -fPIC -O2 -o DIR/libnvidia-ml.so.1 nvml.c
 *
 * -DOLD_DRIVER leaves out the second memory query, MIG and events. -DBARE also leaves out the encoder, the decoder,
 * power, throttling, ECC and the minor number.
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
 *   total=24564       MiB. "unsupported" makes it a unified-memory part such as GB10.
 *   used=1000         MiB. The first version of the memory query adds 400 for the driver's reserve.
 *   util=5 encoder=0 decoder=0 temp=50 power=120 (W) throttle=0 (NVML's mask)
 *   corrected=unsupported uncorrected=unsupported   ECC counts
 *   mig=0             1 makes util, encoder and decoder unsupported
 *   events=0          an error here fails the registration for events
 *   open=0            an error here fails the call for the card's handle
 *   xids=             such as 48,79. A listener gets those that are appended after it registered.
 *   delay=0           milliseconds that each measurement takes
 *   fault=ok          lost: the handle and measurements fail; hang: measurements block until the script changes that;
 *                     crash: measurements raise SIGSEGV
 *
 * In place of a measurement's number, an error: unsupported, denied, unknown or lost. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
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

enum { SUCCESS = 0, INVALID = 2, UNSUPPORTED = 3, DENIED = 4, TIMEOUT = 10, LOST = 15, UNKNOWN = 999 };
enum { MAX_CARDS = 1024, MAX_XIDS = 128, RESERVE_MIB = 400, XID_EVENT = 8 };
enum { BUS, DOMAIN, TOTAL, USED, UTIL, ENCODER, DECODER, TEMP, POWER, THROTTLE, CORRECTED, UNCORRECTED, MIG, EVENTS,
       OPEN, DELAY, KEYS };
static const char *const KEY_NAMES[KEYS] = {"bus", "domain", "total", "used", "util", "encoder", "decoder", "temp",
    "power", "throttle", "corrected", "uncorrected", "mig", "events", "open", "delay"};

typedef unsigned long long u64;
/* A card's index plus one. */
typedef uintptr_t Handle;
typedef struct {
  long long values[KEYS]; /* An error is its code, negated. */
  char uuid[64], name[64], fault[8];
  unsigned char xids[MAX_XIDS];
  unsigned xid_count;
} Card;

static struct { int init, fixed; unsigned count; char driver[32], log[PATH_MAX]; } script;
static Card cards[MAX_CARDS];
static unsigned count_at_init, users;
/* Kept open, so that being replaced shows as a link count of 0. */
static FILE *source;
static struct stat source_seen;

static long long parse_value(const char *text) {
  if (!strcmp(text, "unsupported")) return -UNSUPPORTED;
  if (!strcmp(text, "denied")) return -DENIED;
  if (!strcmp(text, "unknown")) return -UNKNOWN;
  if (!strcmp(text, "lost")) return -LOST;
  return strtoll(text, NULL, 0);
}

static u64 location(const Card *card) { return card->values[DOMAIN] * 256 + card->values[BUS]; }

static void parse_card(char *words) {
  Card *card = &cards[script.count++];
  *card = (Card){.name = "Simulated GPU", .values = {[BUS] = script.count, [TOTAL] = 24564, [USED] = 1000, [UTIL] = 5,
      [TEMP] = 50, [POWER] = 120, [CORRECTED] = -UNSUPPORTED, [UNCORRECTED] = -UNSUPPORTED}};
  for (char *value; (value = strsep(&words, " \n"));) {
    const char *key = strsep(&value, "=");
    if (!value) continue;
    if (!strcmp(key, "uuid")) snprintf(card->uuid, sizeof card->uuid, "%s", value);
    if (!strcmp(key, "name")) snprintf(card->name, sizeof card->name, "%s", value);
    if (!strcmp(key, "fault")) snprintf(card->fault, sizeof card->fault, "%s", value);
    if (!strcmp(key, "xids"))
      while (value && *value && card->xid_count < MAX_XIDS) card->xids[card->xid_count++] = atoi(strsep(&value, ","));
    for (int i = 0; i < KEYS; i++)
      if (!strcmp(key, KEY_NAMES[i])) card->values[i] = parse_value(value);
  }
  for (char *gap; (gap = strchr(card->name, '_'));) *gap = ' ';
  if (!*card->uuid) snprintf(card->uuid, sizeof card->uuid, "GPU-51a1a7ed-0000-4000-8000-%012llx", location(card));
  if (card->values[MIG] == 1) card->values[UTIL] = card->values[ENCODER] = card->values[DECODER] = -UNSUPPORTED;
}

__attribute__((destructor)) static void close_source(void) {
  if (source) fclose(source);
  source = NULL;
}

static void follow_script(void) {
  struct stat now;
  if (source && !fstat(fileno(source), &now) && now.st_nlink && now.st_size == source_seen.st_size &&
      !memcmp(&now.st_mtim, &source_seen.st_mtim, sizeof now.st_mtim))
    return;
  close_source();
  memset(&script, 0, sizeof script);
  strcpy(script.driver, "560.35.03");
  Dl_info self;
  char line[PATH_MAX];
  dladdr((void *)follow_script, &self);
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

static void note(const char *query, unsigned index) {
  FILE *log = *script.log ? fopen(script.log, "ae") : NULL;
  if (!log) return;
  fprintf(log, "%s %u\n", query, index);
  fclose(log);
}

static Card *find(Handle handle, const char *query) {
  follow_script();
  note(query, handle - 1);
  return handle && handle <= script.count ? &cards[handle - 1] : NULL;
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
  *used = (u64)cards[handle - 1].values[USED] << 20;
  return error_in(&cards[handle - 1], USED);
}

static int copy(char *out, unsigned size, const char *text) {
  snprintf(out, size, "%s", text);
  return SUCCESS;
}

int nvmlInit_v2(void) {
  follow_script();
  note("init", 0);
  if (!script.init && !users++) count_at_init = script.count;
  return script.init;
}

int nvmlShutdown(void) {
  note("shutdown", 0);
  users--;
  return SUCCESS;
}

const char *nvmlErrorString(int code) { return code ? "simulated error" : "success"; }

int nvmlSystemGetDriverVersion(char *out, unsigned size) {
  follow_script();
  return copy(out, size, script.driver);
}

int nvmlDeviceGetCount_v2(unsigned *out) {
  follow_script();
  *out = script.fixed ? count_at_init : script.count;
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
  out->memory = 0;
  return measure_scaled(handle, UTIL, 1, &out->gpu);
}

int nvmlDeviceGetTemperature(Handle handle, int sensor, unsigned *out) {
  return sensor ? INVALID : measure_scaled(handle, TEMP, 1, out);
}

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

int nvmlDeviceGetCurrentClocksThrottleReasons(Handle handle, u64 *out) { return measure(handle, THROTTLE, out); }

int nvmlDeviceGetTotalEccErrors(Handle handle, int uncorrected, int lifetime, u64 *out) {
  return lifetime ? UNSUPPORTED : measure(handle, uncorrected ? UNCORRECTED : CORRECTED, out);
}
#endif

#ifndef OLD_DRIVER
typedef struct { unsigned version; u64 total, reserved, free, used; } Memory2;

int nvmlDeviceGetMemoryInfo_v2(Handle handle, Memory2 *out) {
  int status = measure_memory(handle, &out->total, &out->used);
  out->reserved = (u64)RESERVE_MIB << 20;
  out->free = out->total - out->reserved - out->used;
  return status;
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
  follow_script();
  for (unsigned i = 0; i < script.count; i++)
    if (set->next[i] && set->next[i] <= cards[i].xid_count) {
      *out = (Event){i + 1, XID_EVENT, cards[i].xids[set->next[i]++ - 1], UINT_MAX, UINT_MAX};
      return SUCCESS;
    }
  if (timeout_ms) usleep(timeout_ms * 1000);
  return TIMEOUT;
}
#endif
