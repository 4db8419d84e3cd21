/* The floor: the NVML calls that the agent makes, at its rates, and nothing else. `footprint` checks that they match.
 *
 * With any argument it lists the cards, prints a line and exits. */
#include <stdio.h>
#include <time.h>

enum { MAX_CARDS = 1024, HEALTH_EVERY = 5, LIST_EVERY = 15, XID_EVENT = 8, MEMORY_V2 = 0x02000028 };

int nvmlInit_v2(void), nvmlSystemGetDriverVersion(void *, unsigned), nvmlDeviceGetCount_v2(unsigned *),
    nvmlDeviceGetHandleByIndex_v2(unsigned, void **), nvmlDeviceGetName(void *, void *, unsigned),
    nvmlDeviceGetUUID(void *, void *, unsigned), nvmlDeviceGetPciInfo_v3(void *, void *),
    nvmlDeviceGetMinorNumber(void *, void *), nvmlDeviceGetMemoryInfo_v2(void *, void *),
    nvmlDeviceGetUtilizationRates(void *, void *), nvmlDeviceGetEncoderUtilization(void *, void *, unsigned *),
    nvmlDeviceGetDecoderUtilization(void *, void *, unsigned *), nvmlDeviceGetTemperature(void *, int, void *),
    nvmlDeviceGetPowerUsage(void *, void *), nvmlDeviceGetCurrentClocksThrottleReasons(void *, void *),
    nvmlDeviceGetTotalEccErrors(void *, int, int, void *), nvmlEventSetCreate(void **),
    nvmlDeviceRegisterEvents(void *, unsigned long long, void *), nvmlEventSetWait_v2(void *, void *, unsigned);

static void *cards[MAX_CARDS], *events[MAX_CARDS];
static unsigned count;
/* Room for any answer, none of which is used. */
static unsigned long long answer[16];

static void read_memory(void *card) {
  answer[0] = MEMORY_V2;
  nvmlDeviceGetMemoryInfo_v2(card, answer);
}

static void list(void) {
  nvmlDeviceGetCount_v2(&count);
  for (unsigned i = 0; i < count; i++) {
    if (!cards[i]) {
      nvmlDeviceGetHandleByIndex_v2(i, &cards[i]);
      nvmlEventSetCreate(&events[i]);
      nvmlDeviceRegisterEvents(cards[i], XID_EVENT, events[i]);
    }
    nvmlDeviceGetName(cards[i], answer, sizeof answer);
    nvmlDeviceGetUUID(cards[i], answer, sizeof answer);
    nvmlDeviceGetPciInfo_v3(cards[i], answer);
    nvmlSystemGetDriverVersion(answer, sizeof answer);
    nvmlDeviceGetMinorNumber(cards[i], answer);
    read_memory(cards[i]);
  }
}

static void read_load(void *card) {
  unsigned period;
  nvmlDeviceGetUtilizationRates(card, answer);
  nvmlDeviceGetEncoderUtilization(card, answer, &period);
  nvmlDeviceGetDecoderUtilization(card, answer, &period);
  read_memory(card);
}

static void read_health(void *card, void *xids) {
  nvmlDeviceGetTemperature(card, 0, answer);
  nvmlDeviceGetPowerUsage(card, answer);
  nvmlDeviceGetCurrentClocksThrottleReasons(card, answer);
  if (!nvmlDeviceGetTotalEccErrors(card, 0, 0, answer)) nvmlDeviceGetTotalEccErrors(card, 1, 0, answer);
  nvmlEventSetWait_v2(xids, answer, 0);
}

int main(int argc, char **argv) {
  (void)argv;
  if (nvmlInit_v2()) return 1;
  list();
  if (argc > 1) return printf("%u\n", count) < 0;
  struct timespec next;
  clock_gettime(CLOCK_MONOTONIC, &next);
  for (unsigned second = 1;; second++) {
    if (second % LIST_EVERY == 0) list();
    for (unsigned i = 0; i < count; i++) {
      read_load(cards[i]);
      if (second % HEALTH_EVERY == 0) read_health(cards[i], events[i]);
    }
    next.tv_sec++;
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &next, NULL);
  }
}
