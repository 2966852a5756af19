if(NOT COLXCHG_PYTHON)
  message(STATUS "colxchg: the Python package is not built, so its tests are skipped")
  return()
endif()

function(colxchg_add_pytest name environment)
  add_test(NAME python.${name} COMMAND "${COLXCHG_TEST_PYTHON}" -m pytest -q -rs -p no:cacheprovider ${ARGN}
           WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  set_tests_properties(python.${name} PROPERTIES FIXTURES_REQUIRED python
                       ENVIRONMENT "PYTHONPATH=${COLXCHG_PACKAGE_ROOT};${environment}")
endfunction()

colxchg_add_pytest(package "${cache}" . --ignore test_install.py)
colxchg_add_pytest(old_peers "${cache};PYTHONPATH=${COLXCHG_PACKAGE_ROOT}:${COLXCHG_OLD_PEERS}" test_table_peers.py)
colxchg_add_pytest(abi "${cache}" ../abi)
colxchg_add_pytest(install "${cache}" test_install.py)
set_tests_properties(python.package python.install PROPERTIES COST 500)
if(COLXCHG_WITH_CUDA)
  colxchg_add_pytest(simulated "${simulated}" test_gpu_columns.py test_gpu_matrices.py test_oneapi.py)
endif()
