include("${PROJECT_SOURCE_DIR}/cmake/TestDependencies.cmake")

# The C tests link a static build of the library, to reach its inner layers and to sanitize it.
add_library(colxchg_checked STATIC)
colxchg_add_sources(colxchg_checked PUBLIC)
target_compile_options(colxchg_checked PUBLIC -g1)
# A cross build has no other tests, so these check the code as it is optimised for release.
if(NOT CMAKE_CROSSCOMPILING)
  target_compile_options(colxchg_checked PUBLIC -O1)
endif()
target_link_options(colxchg_checked PUBLIC LINKER:-z,now)
if(COLXCHG_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_compile_options(colxchg_checked PUBLIC ${sanitizers})
  target_link_options(colxchg_checked PUBLIC ${sanitizers})
endif()

file(GLOB support CONFIGURE_DEPENDS support/*.c)
add_library(test_support OBJECT ${support})
target_include_directories(test_support PUBLIC support)
target_include_directories(test_support SYSTEM PUBLIC "${CMOCKA_INCLUDE_DIR}")
target_link_libraries(test_support PUBLIC colxchg_checked "${CMOCKA_LIBRARY}")

if(CMAKE_CROSSCOMPILING_EMULATOR)
  list(JOIN CMAKE_CROSSCOMPILING_EMULATOR "\",\"" words)
  set_source_files_properties(support/process.c PROPERTIES COMPILE_DEFINITIONS "EMULATOR=\"${words}\",")
endif()

set(cache "COLXCHG_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/kernel-cache")
# A static build has no folder of its own in which to find the oneAPI plug-in.
set(checked "${cache}" "COLXCHG_ONEAPI_DIR=${PROJECT_BINARY_DIR}")
if(COLXCHG_WITH_ONEAPI)
  add_dependencies(colxchg_checked colxchg_oneapi)
endif()
if(COLXCHG_WITH_CUDA)
  add_library(simulator SHARED simulator/driver.c simulator/compiler.c)
  target_include_directories(simulator SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS} "${NVRTC_INCLUDE_DIR}")
  target_compile_definitions(simulator PRIVATE _GNU_SOURCE "SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\"" "C_COMPILER=\"${CMAKE_C_COMPILER}\"")
  target_link_libraries(simulator PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/simulator")
  set_target_properties(simulator PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY "${folder}")
  add_library(oneapi_simulator MODULE simulator/oneapi.c)
  target_include_directories(oneapi_simulator PRIVATE "${PROJECT_SOURCE_DIR}/include" "${PROJECT_SOURCE_DIR}/src")
  target_link_libraries(oneapi_simulator PRIVATE Threads::Threads)
  set_target_properties(oneapi_simulator PROPERTIES OUTPUT_NAME colxchg_oneapi SUFFIX .so.0 LIBRARY_OUTPUT_DIRECTORY "${folder}")
  set(simulated_cuda "LD_LIBRARY_PATH=${folder}" "COLXCHG_NVRTC=${folder}/libcuda.so.1")
  set(simulated "${cache}" ${simulated_cuda} "COLXCHG_ONEAPI_DIR=${folder}")
endif()

# The remaining arguments are further libraries.
function(colxchg_add_c_test source)
  get_filename_component(name "${source}" NAME_WE)
  add_executable(${name} "${source}")
  target_link_libraries(${name} PRIVATE test_support ${ARGN})
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${checked}")
  file(STRINGS "${source}" gpu_tests REGEX "NEEDS_GPU|TEST_ON_BOTH|TEST_ON_HOST_AND_GPU")
  if(COLXCHG_WITH_CUDA AND gpu_tests)
    add_test(NAME ${name}.simulated COMMAND ${name})
    set_tests_properties(${name}.simulated PROPERTIES ENVIRONMENT "${simulated}")
  endif()
endfunction()

file(GLOB sources CONFIGURE_DEPENDS c/*/*_test.c)
if(NOT COLXCHG_WITH_CUDA)
  list(FILTER sources EXCLUDE REGEX "/(jit|caller_text)_test\\.c$")
endif()
list(FILTER sources EXCLUDE REGEX "/architectures_test\\.c$")
foreach(source ${sources})
  colxchg_add_c_test("${source}")
endforeach()
target_link_libraries(lookup_test PRIVATE m)
if(COLXCHG_WITH_CUDA)
  add_test(NAME peer_test.simulated_jetson COMMAND peer_test)
  set_tests_properties(peer_test.simulated_jetson PROPERTIES ENVIRONMENT
                       "${simulated};COLXCHG_TEST_SIMULATED_JETSON=1;COLXCHG_TEST_SIMULATED_NO_PEERS=1")
  # An NVRTC that knows only a GPU which the real one does not.
  add_library(future_nvrtc SHARED simulator/compiler.c)
  target_include_directories(future_nvrtc SYSTEM PRIVATE "${NVRTC_INCLUDE_DIR}")
  target_compile_definitions(future_nvrtc PRIVATE ARCHITECTURE=300 $<TARGET_PROPERTY:simulator,COMPILE_DEFINITIONS>)
  set_target_properties(future_nvrtc PROPERTIES OUTPUT_NAME nvrtc SUFFIX .so.12 LIBRARY_OUTPUT_DIRECTORY "${folder}/future")
  # NVRTC takes twice as long under ASan, so this links the library's plain objects.
  add_executable(architectures_test c/jit/architectures_test.c support/check.c support/process.c
                 $<TARGET_OBJECTS:colxchg> $<TARGET_OBJECTS:colxchg_kernels>)
  add_dependencies(architectures_test future_nvrtc)
  target_include_directories(architectures_test PRIVATE support $<TARGET_PROPERTY:colxchg,INCLUDE_DIRECTORIES>)
  target_include_directories(architectures_test SYSTEM PRIVATE "${CMOCKA_INCLUDE_DIR}" "${COLXCHG_DLPACK_DIR}" "${NVRTC_INCLUDE_DIR}")
  target_link_libraries(architectures_test PRIVATE "${CMOCKA_LIBRARY}" Threads::Threads ${CMAKE_DL_LIBS})
  target_compile_definitions(architectures_test PRIVATE _GNU_SOURCE "FUTURE_NVRTC=\"${folder}/future\"")
  add_test(NAME architectures_test COMMAND architectures_test)
  set_tests_properties(architectures_test PROPERTIES ENVIRONMENT "${cache}")
endif()
add_subdirectory(faults)
add_subdirectory(threads)
if(COLXCHG_WITH_CUDA AND COLXCHG_WITH_ONEAPI)
  add_test(NAME usm_test.simulated_cuda COMMAND usm_test "*cuda")
  set_tests_properties(usm_test.simulated_cuda PROPERTIES ENVIRONMENT "${checked};${simulated_cuda}")
endif()
add_subdirectory(oneapi)
# The rest needs this machine's Python or CUDA runtime.
if(CMAKE_CROSSCOMPILING)
  return()
endif()

if(COLXCHG_WITH_CUDA)
  add_library(cudf_harness MODULE cudf/harness_library.c)
  target_link_libraries(cudf_harness PRIVATE colxchg::colxchg)
  add_executable(cudf_consumer cudf/consumer.c)
  target_include_directories(cudf_consumer PRIVATE "${PROJECT_SOURCE_DIR}/include")
  target_link_libraries(cudf_consumer PRIVATE CUDA::cudart_static)
  add_test(NAME cudf_contract COMMAND cudf_consumer $<TARGET_FILE:cudf_harness>)
  set_tests_properties(cudf_contract PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT "${cache}")
  add_test(NAME example.with_cudart COMMAND with_cudart)
  set_tests_properties(example.with_cudart PROPERTIES SKIP_REGULAR_EXPRESSION skipped ENVIRONMENT "${cache}")
endif()

add_test(NAME example.build_table COMMAND build_table)
set_tests_properties(example.build_table PROPERTIES PASS_REGULAR_EXPRESSION
                     "58, name: \"Alan\", scores: .9.*null, name: \"Grace\".*31, name: \"Ada\", scores: .1.5, 2.5")
add_test(NAME example.encode_table COMMAND encode_table)
set_tests_properties(example.encode_table PROPERTIES PASS_REGULAR_EXPRESSION
                     "dense: ..0\\.5., .-2(\\.0)?..\nids: .2, -1.")
add_test(NAME example.round_trip COMMAND round_trip)
set_tests_properties(example.round_trip PROPERTIES ENVIRONMENT "${cache}")

include("${PROJECT_SOURCE_DIR}/cmake/TestPython.cmake")

# The remaining arguments are pytest's.
function(colxchg_add_pytest name environment)
  add_test(NAME ${name} COMMAND "${COLXCHG_TEST_PYTHON}" -m pytest -q -rs -p no:cacheprovider ${ARGN}
           WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  set_tests_properties(${name} PROPERTIES FIXTURES_REQUIRED python ENVIRONMENT "${environment}")
  # The packages are installed without bytecode, and many tests import them in new processes.
  # The peers' OpenMP threads would spin on a core that another test needs.
  set_property(TEST ${name} PROPERTY ENVIRONMENT_MODIFICATION PYTHONDONTWRITEBYTECODE=unset: OMP_WAIT_POLICY=set:passive
               "PYTHONPYCACHEPREFIX=set:${PROJECT_BINARY_DIR}/bytecode")
endfunction()

set(library "COLXCHG_LIBRARY=$<TARGET_FILE:colxchg>")
# Host and shared USM take the host's own code, so the files are enough for them.
colxchg_add_pytest(ctypes "${cache};${library}" ctypes -k "not ((random_types or cudf_form) and (shared_usm or host_usm))")
colxchg_add_pytest(install "${cache};COLXCHG_BUILD=${PROJECT_BINARY_DIR};CC=${CMAKE_C_COMPILER};CMAKE=${CMAKE_COMMAND}" install)
if(COLXCHG_WITH_CUDA)
  if(COLXCHG_SANITIZE AND CMAKE_C_COMPILER_ID STREQUAL GNU)
    # Python loads the sanitized library, after the runtimes that ASan needs to see first.
    add_library(colxchg_sanitized MODULE $<TARGET_OBJECTS:colxchg_checked> $<TARGET_OBJECTS:colxchg_kernels>)
    target_link_options(colxchg_sanitized PRIVATE ${sanitizers} "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/colxchg.map")
    execute_process(COMMAND "${CMAKE_C_COMPILER}" -print-file-name=libasan.so OUTPUT_VARIABLE asan OUTPUT_STRIP_TRAILING_WHITESPACE)
    set(library "COLXCHG_LIBRARY=$<TARGET_FILE:colxchg_sanitized>" "LD_PRELOAD=${asan}:libstdc++.so.6"
                ASAN_OPTIONS=detect_leaks=0 ARROW_DEFAULT_MEMORY_POOL=system)
  endif()
  # PyTorch and CuPy cannot run on the simulator. Each set of data crosses its device USM by one route.
  set(routes "not usm or (device_usm and (random_types or cudf_form)) or (usm_and_gpu and test_files)")
  colxchg_add_pytest(ctypes.simulated "${simulated};${library}" ctypes --ignore=ctypes/test_gpu_peers.py -k "${routes}")
endif()
add_subdirectory(python)
