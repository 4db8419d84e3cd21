/* Linked into the scripted NVML: the queries that only the peers make. A missing symbol would cost nvitop a failed
 * look-up and an exception on every reading, which a real driver doesn't. Every answer is simulated. */

static int give(unsigned *out, unsigned value) {
  *out = value;
  return 0;
}

int nvmlInit_v2(void);
int nvmlInitWithFlags(unsigned flags) { return nvmlInit_v2(); }
int nvmlSystemGetCudaDriverVersion(unsigned *out) { return give(out, 12060); }
int nvmlDeviceIsMigDeviceHandle(void *card, unsigned *out) { return give(out, 0); }
int nvmlDeviceGetFanSpeed(void *card, unsigned *percent) { return give(percent, 30); }
int nvmlDeviceGetPcieThroughput(void *card, int direction, unsigned *kib) { return give(kib, 0); }
int nvmlDeviceGetPowerManagementLimit(void *card, unsigned *milliwatts) { return give(milliwatts, 450000); }
int nvmlDeviceGetComputeRunningProcesses(void *card, unsigned *count, void *list) { return give(count, 0); }
int nvmlDeviceGetGraphicsRunningProcesses(void *card, unsigned *count, void *list) { return give(count, 0); }
