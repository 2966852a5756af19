if(COLXCHG_WITH_CUDA)
  add_executable(launch launch.c)
  target_link_libraries(launch PRIVATE colxchg::colxchg CUDA::cudart_static)
endif()
