if(NOT COLXCHG_PYTHON)
  message(STATUS "colxchg: the Python package is not built, so its tests are skipped")
  return()
endif()

set(package "PYTHONPATH=${COLXCHG_PACKAGE_ROOT}")
colxchg_add_pytest(python.package "${package};${cache}" . --ignore test_install.py --ignore faults
                   --ignore peers/test_engines.py --ignore test_lifetime.py)
# It measures the resident memory of its whole process, so it shares that with no other test.
colxchg_add_pytest(python.lifetime "${package};${cache}" test_lifetime.py)
colxchg_add_pytest(python.engines "${package};${cache}" peers/test_engines.py)
colxchg_add_pytest(python.old_peers "${package}:${COLXCHG_OLD_PEERS};${cache}" peers/test_table_peers.py
                   peers/test_consumers.py)
colxchg_add_pytest(python.abi "${package};${cache}" ../abi)
colxchg_add_pytest(python.install "${package};${cache}" test_install.py)
set_tests_properties(python.package python.install PROPERTIES COST 500)

add_library(failing_malloc MODULE faults/failing_malloc.c)
target_compile_definitions(failing_malloc PRIVATE _GNU_SOURCE)
target_link_libraries(failing_malloc PRIVATE Threads::Threads)
set(failing "${package}" PYTHONMALLOC=malloc "LD_PRELOAD=$<TARGET_FILE:failing_malloc>")
colxchg_add_pytest(python.faults "${failing};${cache}" faults)

if(COLXCHG_WITH_CUDA)
  colxchg_add_pytest(python.simulated "${package};${simulated}" test_gpu_columns.py test_gpu_matrices.py test_oneapi.py)
  colxchg_add_pytest(python.inputs.simulated "${package};${simulated}" -k "cuda or gpu"
                     test_bool8.py test_builders.py test_costs.py test_ragged.py test_take.py test_rounding.py test_interrupts.py peers/test_extension_types.py peers/test_numpy_arrays.py)
  # Each pair of dtypes is two kernels, which the simulator compiles slowly.
  colxchg_add_pytest(python.casts.simulated "${package};${simulated}" test_casts.py
                     -k "(cuda or gpu or bus) and (not every_pair or (float16 and uint16))")
  colxchg_add_pytest(python.encoder.simulated "${package};${simulated}" -k "cuda or gpu" test_encoder.py test_encoder_random.py)
  colxchg_add_pytest(python.batches.simulated "${package};${simulated}" -k cuda test_batches.py test_batch_order.py)
  colxchg_add_pytest(python.faults.simulated "${failing};${simulated}" faults -k cuda)
endif()
