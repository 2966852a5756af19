# Defines the shared library, and colxchg_add_sources for the tests' own build of it.

set(COLXCHG_SOURCES "")
foreach(folder core plan device jit copy run type column check move inspect cudf convert cast parts rows matrix ragged
               encoder dlpack arrow stream serial udf batches)
  file(GLOB found CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/${folder}/*.c")
  list(APPEND COLXCHG_SOURCES ${found})
endforeach()

if(COLXCHG_WITH_CUDA)
  list(FILTER COLXCHG_SOURCES EXCLUDE REGEX "_absent\\.c$")
else()
  list(FILTER COLXCHG_SOURCES EXCLUDE REGEX "/device/(cuda(_driver|_memory)?|nvrtc)\\.c$")
endif()

file(GLOB kernels CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/kernels/*")
set(accessors "${PROJECT_SOURCE_DIR}/include/colxchg/lookup.h" "${PROJECT_SOURCE_DIR}/include/colxchg/results.h")
set(embedded "${PROJECT_BINARY_DIR}/kernel_sources.c")
add_custom_command(
  OUTPUT "${embedded}"
  COMMAND "${CMAKE_COMMAND}" "-DFOLDER=${PROJECT_SOURCE_DIR}/kernels" "-DOUTPUT=${embedded}"
          "-DINCLUDE=${PROJECT_SOURCE_DIR}/include" -P "${PROJECT_SOURCE_DIR}/cmake/EmbedKernels.cmake"
  DEPENDS ${kernels} ${accessors} "${PROJECT_SOURCE_DIR}/cmake/EmbedKernels.cmake" VERBATIM)
add_library(colxchg_kernels OBJECT "${embedded}")
target_include_directories(colxchg_kernels PRIVATE include src)
list(APPEND COLXCHG_SOURCES $<TARGET_OBJECTS:colxchg_kernels>)

# `scope` is that of the library's internal headers.
function(colxchg_add_sources target scope)
  target_sources(${target} PRIVATE ${COLXCHG_SOURCES})
  target_compile_definitions(${target} ${scope} _GNU_SOURCE)
  # The same buffer is read as bytes and as integers of any width. A product is rounded before it
  # is added, so that Arm gives the bits that x86 does.
  target_compile_options(${target} PRIVATE -fno-strict-aliasing -ffp-contract=off -fno-semantic-interposition)
  target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
  target_include_directories(${target} SYSTEM PUBLIC "$<BUILD_INTERFACE:${COLXCHG_DLPACK_DIR}>")
  target_include_directories(${target} ${scope} "${PROJECT_SOURCE_DIR}/src" "${PROJECT_SOURCE_DIR}")
  if(COLXCHG_WITH_CUDA)
    target_include_directories(${target} SYSTEM ${scope} "${COLXCHG_CUDA_DIR}")
  endif()
  target_link_libraries(${target} ${scope} Threads::Threads ${CMAKE_DL_LIBS})
endfunction()

add_library(colxchg SHARED)
add_library(colxchg::colxchg ALIAS colxchg)
colxchg_add_sources(colxchg PRIVATE)
# Exports hold pointers to the library's deleters, so it is never unloaded. Lazy binding would take
# up to 11 KB of stack, for the vector registers, in the deepest frame of a copy.
target_link_options(colxchg PRIVATE "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/colxchg.map"
                    LINKER:-z,now LINKER:-z,nodelete LINKER:-z,defs LINKER:-Bsymbolic)
set_target_properties(colxchg PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                      LINK_DEPENDS "${PROJECT_SOURCE_DIR}/cmake/colxchg.map")
