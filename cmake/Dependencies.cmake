# Finds DLPack and CUDA. The library needs only their headers.

find_package(Threads REQUIRED)

# DLPack's own CMake package misreports its version, so the header is asked.
function(colxchg_check_dlpack result directory)
  file(STRINGS "${directory}/dlpack/dlpack.h" lines REGEX "^#define DLPACK_M.*_VERSION ")
  string(REGEX MATCHALL "[0-9]+" parts "${lines}")
  list(JOIN parts . version)
  if(NOT version OR version VERSION_LESS 1.3 OR version VERSION_GREATER_EQUAL 2)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h VALIDATOR colxchg_check_dlpack)
if(NOT DLPACK_INCLUDE_DIR)
  # DLPack's maintainers ship the header in apache-tvm-ffi.
  find_package(Python COMPONENTS Interpreter QUIET)
  set(fetched "${PROJECT_BINARY_DIR}/dependencies/dlpack")
  if(Python_FOUND)
    execute_process(
      COMMAND "${Python_EXECUTABLE}" -c
              "import importlib.util as u; print(u.find_spec('tvm_ffi').submodule_search_locations[0])"
      OUTPUT_VARIABLE installed OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h VALIDATOR colxchg_check_dlpack
              PATHS "${installed}/include" "${fetched}/tvm_ffi/include" NO_DEFAULT_PATH)
  endif()
  if(Python_FOUND AND NOT DLPACK_INCLUDE_DIR)
    message(STATUS "Fetching dlpack.h from the package apache-tvm-ffi")
    execute_process(COMMAND "${Python_EXECUTABLE}" -m pip install --quiet --no-deps --no-compile
                            --target "${fetched}" apache-tvm-ffi OUTPUT_QUIET ERROR_QUIET)
    find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h VALIDATOR colxchg_check_dlpack
              PATHS "${fetched}/tvm_ffi/include" NO_DEFAULT_PATH)
  endif()
endif()
if(NOT DLPACK_INCLUDE_DIR)
  message(FATAL_ERROR "Install DLPack 1.3 or newer, or Python with pip so that it can be fetched.")
endif()
# A folder of its own keeps the header's neighbours off the include path.
set(COLXCHG_DLPACK_DIR "${PROJECT_BINARY_DIR}/dlpack")
configure_file("${DLPACK_INCLUDE_DIR}/dlpack/dlpack.h" "${COLXCHG_DLPACK_DIR}/dlpack/dlpack.h" COPYONLY)

set(COLXCHG_WITH_CUDA FALSE)
if(COLXCHG_CUDA)
  find_package(CUDAToolkit 12.8 QUIET)
  if(CUDAToolkit_FOUND)
    find_path(NVRTC_INCLUDE_DIR nvrtc.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  endif()
  set(folders "")
  if(CUDAToolkit_FOUND AND NVRTC_INCLUDE_DIR)
    set(folders ${CUDAToolkit_INCLUDE_DIRS} "${NVRTC_INCLUDE_DIR}")
  elseif(SKBUILD)
    # The wheels that pyproject.toml asks for.
    execute_process(COMMAND "${Python_EXECUTABLE}" -c "import nvidia; print(*nvidia.__path__, sep=';')"
                    OUTPUT_VARIABLE folders OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  endif()
  set(search PATHS ${folders} PATH_SUFFIXES cuda_runtime/include cuda_nvrtc/include NO_DEFAULT_PATH NO_CACHE)
  find_file(cuda_header cuda.h ${search})
  find_file(nvrtc_header nvrtc.h ${search})
  if(cuda_header AND nvrtc_header)
    set(COLXCHG_WITH_CUDA TRUE)
  elseif(NOT COLXCHG_CUDA STREQUAL AUTO)
    message(FATAL_ERROR "Install the CUDA Toolkit 12.8 or newer with NVRTC, or pass -DCOLXCHG_CUDA=OFF "
                        "(to pip, in the variable CMAKE_ARGS).")
  endif()
endif()
if(COLXCHG_WITH_CUDA)
  message(STATUS "colxchg: building with CUDA, from ${cuda_header}")
  set(COLXCHG_CUDA_DIR "${PROJECT_BINARY_DIR}/cuda")
  configure_file("${cuda_header}" "${COLXCHG_CUDA_DIR}/cuda.h" COPYONLY)
  configure_file("${nvrtc_header}" "${COLXCHG_CUDA_DIR}/nvrtc.h" COPYONLY)
else()
  message(STATUS "colxchg: building host-only; CUDA needs the CUDA Toolkit 12.8 or newer, with NVRTC")
endif()
