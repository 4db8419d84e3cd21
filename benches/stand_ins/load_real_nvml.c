/* Linked into the scripted NVML: also loads and initializes NVIDIA's own library, so that its memory is counted.
 * Without a driver the initialization fails, and the cards still come from the script.
 *
 * Build with -DREAL_NVML='"PATH"'. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>

__attribute__((constructor)) static void load_real_nvml(void) {
  /* RTLD_DEEPBIND keeps its calls to itself from reaching the scripted functions of the same names. */
  void *library = dlopen(REAL_NVML, RTLD_LAZY | RTLD_LOCAL | RTLD_DEEPBIND);
  if (!library) abort();
  int (*initialize)(void) = dlsym(library, "nvmlInit_v2");
  if (!initialize) abort();
  initialize();
}
