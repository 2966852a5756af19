# Defines COLXCHG_TEST_PYTHON, an interpreter that has tests/requirements.txt once the CTest fixture
# `python` has run. Set it to use an environment of your own.

set(COLXCHG_TEST_PYTHON "" CACHE FILEPATH "A Python that has, or may be given, the tests' requirements")
if(NOT COLXCHG_TEST_PYTHON)
  set(COLXCHG_TEST_PYTHON "$ENV{COLXCHG_TEST_PYTHON}")
endif()
if(NOT COLXCHG_TEST_PYTHON)
  set(environment "${PROJECT_BINARY_DIR}/dependencies/python")
  set(COLXCHG_TEST_PYTHON "${environment}/bin/python")
  find_package(Python 3.11 COMPONENTS Interpreter QUIET)
  if(Python_FOUND AND NOT EXISTS "${environment}/bin/pip")
    execute_process(COMMAND "${Python_EXECUTABLE}" -m venv --system-site-packages "${environment}" OUTPUT_QUIET)
  endif()
  if(NOT EXISTS "${environment}/bin/pip")
    message(FATAL_ERROR "Install Python 3.11 or newer, with its venv module, to run the tests.")
  endif()
endif()

# Peers whose earlier major version is still in wide use are also tested in that version.
set(COLXCHG_OLD_PEERS "${PROJECT_BINARY_DIR}/dependencies/old-peers")
add_test(NAME python.requirements COMMAND "${PROJECT_SOURCE_DIR}/tests/install-requirements" "${COLXCHG_TEST_PYTHON}" "${COLXCHG_OLD_PEERS}")
set_tests_properties(python.requirements PROPERTIES FIXTURES_SETUP python COST 1000)
