/* NVRTC's entry points, and a compile with them. They are valid once colxchg_nvrtc_version has
 * succeeded. */
#pragma once

#include <nvrtc.h>

#include "device/compilation.h"

// clang-format off
#define NVRTC_FUNCTIONS(X) \
  X(nvrtcVersion) X(nvrtcGetErrorString) X(nvrtcCreateProgram) X(nvrtcDestroyProgram) \
  X(nvrtcCompileProgram) X(nvrtcGetCUBINSize) X(nvrtcGetCUBIN) X(nvrtcGetProgramLogSize) \
  X(nvrtcGetProgramLog)
// clang-format on

#define NVRTC_MEMBER(name) __typeof__(name) *(name);
extern struct nvrtc { NVRTC_FUNCTIONS(NVRTC_MEMBER) } nvrtc;

colxchg_status nvrtc_compile(const struct compilation *compilation, struct machine_code *out,
                             colxchg_error *error);
