/* Linked into the scripted NVML: each reading of a card takes one second, however many other queries it makes.
 * The script's own `delay` applies to every query, so a reading's time would depend on the agent's version.
 *
 * Build with -DnvmlDeviceGetUtilizationRates=scripted_utilization, which renames the scripted function. */
#undef nvmlDeviceGetUtilizationRates
#include <stdint.h>
#include <unistd.h>

int scripted_utilization(uintptr_t card, void *out);

int nvmlDeviceGetUtilizationRates(uintptr_t card, void *out) {
  sleep(1);
  return scripted_utilization(card, out);
}
