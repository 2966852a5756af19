if(NOT COLXCHG_PYTHON)
  message(STATUS "colxchg: the Python package is not built, so its tests are skipped")
  return()
endif()

set(package "PYTHONPATH=${COLXCHG_PACKAGE_ROOT}")

# Runs the files and folders given, less those of the groups before it. The last group is this whole
# folder, so every test file is in exactly one.
set(grouped "")
function(colxchg_add_group name environment)
  list(TRANSFORM grouped PREPEND --ignore= OUTPUT_VARIABLE ignored)
  colxchg_add_pytest(python.${name} "${environment};${cache}" ${ARGN} ${ignored})
  set(grouped ${grouped} ${ARGN} PARENT_SCOPE)
endfunction()

add_library(failing_malloc MODULE faults/failing_malloc.c)
target_compile_definitions(failing_malloc PRIVATE _GNU_SOURCE)
target_link_libraries(failing_malloc PRIVATE Threads::Threads)
set(failing "${package}" PYTHONMALLOC=malloc "LD_PRELOAD=$<TARGET_FILE:failing_malloc>")

colxchg_add_group(faults "${failing}" faults)
# It measures the resident memory of its whole process, so it shares that with no other test.
colxchg_add_group(lifetime "${package}" test_lifetime.py)
colxchg_add_group(install "${package}" test_install.py)
colxchg_add_group(engines "${package}" peers/test_engines.py)
colxchg_add_group(peers "${package}" peers)
colxchg_add_group(numba "${package}" row_functions/test_numba.py)
colxchg_add_group(row_functions "${package}" row_functions)
colxchg_add_group(docs "${package}" test_docs.py test_examples.py)
colxchg_add_group(package "${package}" .)

colxchg_add_pytest(python.old_peers "${package}:${COLXCHG_OLD_PEERS};${cache}" peers/test_table_peers.py
                   peers/test_consumers.py)
colxchg_add_pytest(python.abi "${package};${cache}" ../abi)
# The long ones start first, so that no core idles at the end.
set_tests_properties(python.install python.engines python.peers python.numba python.row_functions python.docs
                     python.package PROPERTIES COST 500)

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
  set_tests_properties(python.simulated python.inputs.simulated python.batches.simulated PROPERTIES COST 100)
endif()
