# Finds CMocka, or fetches it into the build folder by its package name.

function(colxchg_find_cmocka)
  find_path(CMOCKA_INCLUDE_DIR cmocka.h HINTS ${ARGN} PATH_SUFFIXES include)
  find_library(CMOCKA_LIBRARY cmocka HINTS ${ARGN} PATH_SUFFIXES lib "lib/${CMAKE_LIBRARY_ARCHITECTURE}")
endfunction()

set(fetched "${PROJECT_BINARY_DIR}/dependencies/cmocka")
colxchg_find_cmocka("${fetched}/usr")

find_program(APT_GET apt-get)
if(NOT CMOCKA_LIBRARY AND APT_GET)
  message(STATUS "Fetching the package libcmocka-dev")
  # Package lists of its own, so that this needs no root and no earlier update.
  file(MAKE_DIRECTORY "${fetched}/lists/partial")
  set(apt "${APT_GET}" -qq "-oDir::State::Lists=${fetched}/lists" "-oDir::Cache=${fetched}")
  if(DEBIAN_ARCHITECTURE)
    list(APPEND apt "-oAPT::Architecture=${DEBIAN_ARCHITECTURE}")
  endif()
  execute_process(COMMAND ${apt} update OUTPUT_QUIET ERROR_QUIET)
  execute_process(COMMAND ${apt} download libcmocka-dev libcmocka0 WORKING_DIRECTORY "${fetched}" OUTPUT_QUIET ERROR_QUIET)
  file(GLOB packages "${fetched}/*.deb")
  foreach(package ${packages})
    execute_process(COMMAND dpkg -x "${package}" "${fetched}")
  endforeach()
  colxchg_find_cmocka("${fetched}/usr")
endif()

find_program(CONDA NAMES micromamba mamba conda)
if(NOT CMOCKA_LIBRARY AND CONDA AND NOT CMAKE_CROSSCOMPILING)
  message(STATUS "Fetching the package cmocka from conda-forge")
  execute_process(COMMAND "${CONDA}" create -y -q -p "${fetched}/usr" -c conda-forge cmocka OUTPUT_QUIET)
  colxchg_find_cmocka("${fetched}/usr")
endif()

if(NOT CMOCKA_LIBRARY OR NOT CMOCKA_INCLUDE_DIR)
  message(FATAL_ERROR "Install CMocka (libcmocka-dev, libcmocka-devel or cmocka) to build the tests.")
endif()
