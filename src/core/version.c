/* The versions of the library and of the DLPack that it speaks. */
#include <dlpack/dlpack.h>

#include <colxchg/colxchg.h>

#define QUOTE(number) #number
#define DOTTED(major, minor, patch) QUOTE(major) "." QUOTE(minor) "." QUOTE(patch)

uint32_t colxchg_version(void) {
  return COLXCHG_VERSION_MAJOR * 1000000 + COLXCHG_VERSION_MINOR * 1000 + COLXCHG_VERSION_PATCH;
}

const char *colxchg_version_string(void) {
  return DOTTED(COLXCHG_VERSION_MAJOR, COLXCHG_VERSION_MINOR, COLXCHG_VERSION_PATCH);
}

void colxchg_dlpack_version(uint32_t *major, uint32_t *minor) {
  if (major) *major = DLPACK_MAJOR_VERSION;
  if (minor) *minor = DLPACK_MINOR_VERSION;
}
