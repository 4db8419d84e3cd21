/* Loads NVML, describes each card and prints their number: the work at start that no agent can skip. */
#include <stdio.h>

enum { XID_EVENT = 8, MEMORY_V2 = 0x02000028 };

int nvmlInit_v2(void);
int nvmlSystemGetDriverVersion(void *, unsigned);
int nvmlDeviceGetCount_v2(unsigned *);
int nvmlDeviceGetHandleByIndex_v2(unsigned, void **);
int nvmlDeviceGetName(void *, void *, unsigned);
int nvmlDeviceGetUUID(void *, void *, unsigned);
int nvmlDeviceGetPciInfo_v3(void *, void *);
int nvmlDeviceGetMinorNumber(void *, void *);
int nvmlDeviceGetMemoryInfo_v2(void *, void *);
int nvmlEventSetCreate(void **);
int nvmlDeviceRegisterEvents(void *, unsigned long long, void *);

static void describe(unsigned index) {
  /* Room for any answer, none of which is used. */
  unsigned long long answer[16];
  void *card;
  void *events;
  nvmlDeviceGetHandleByIndex_v2(index, &card);
  nvmlEventSetCreate(&events);
  nvmlDeviceRegisterEvents(card, XID_EVENT, events);
  nvmlDeviceGetName(card, answer, sizeof answer);
  nvmlDeviceGetUUID(card, answer, sizeof answer);
  nvmlDeviceGetPciInfo_v3(card, answer);
  nvmlSystemGetDriverVersion(answer, sizeof answer);
  nvmlDeviceGetMinorNumber(card, answer);
  answer[0] = MEMORY_V2;
  nvmlDeviceGetMemoryInfo_v2(card, answer);
}

int main(void) {
  unsigned count;
  if (nvmlInit_v2() || nvmlDeviceGetCount_v2(&count)) return 1;
  for (unsigned index = 0; index < count; index++) describe(index);
  printf("%u\n", count);
  return 0;
}
