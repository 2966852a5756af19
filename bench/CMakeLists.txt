if(COLXCHG_WITH_CUDA)
  add_executable(launch launch.c)
  target_link_libraries(launch PRIVATE colxchg::colxchg CUDA::cudart_static)
endif()

# It has its own copy of the thread pool, which libcolxchg.so does not export.
add_library(stream_copy SHARED stream_copy.c "${PROJECT_SOURCE_DIR}/src/core/threads.c"
            "${PROJECT_SOURCE_DIR}/src/core/cpu_quota.c")
target_link_options(stream_copy PRIVATE LINKER:-z,defs)
target_compile_definitions(stream_copy PRIVATE _GNU_SOURCE)
target_include_directories(stream_copy PRIVATE "${PROJECT_SOURCE_DIR}/include" "${PROJECT_SOURCE_DIR}/src")
target_include_directories(stream_copy SYSTEM PRIVATE "${COLXCHG_DLPACK_DIR}")
target_link_libraries(stream_copy PRIVATE Threads::Threads)
target_link_options(stream_copy PRIVATE LINKER:-Bsymbolic)
set_target_properties(stream_copy PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
