# Lays out the whole Python package in COLXCHG_PACKAGE_ROOT, from where it can be imported or moved.

find_package(Python 3.11 COMPONENTS Interpreter Development.Module QUIET)
if(NOT Python_FOUND)
  message(FATAL_ERROR "Install Python 3.11 or newer with its headers (python3-dev), or pass -DCOLXCHG_PYTHON=OFF.")
endif()

set(COLXCHG_PACKAGE_ROOT "${PROJECT_BINARY_DIR}/python")
set(package "${COLXCHG_PACKAGE_ROOT}/colxchg")

file(GLOB extension_sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/python/*.c")
add_library(colxchg_extension MODULE ${extension_sources})
target_compile_definitions(colxchg_extension PRIVATE PY_SSIZE_T_CLEAN)
# Free-threaded Python has no stable ABI.
if(Python_SOABI MATCHES "^cpython-[0-9]+t")
  set(suffix ".${Python_SOABI}.so")
else()
  set(suffix .abi3.so)
  target_compile_definitions(colxchg_extension PRIVATE Py_LIMITED_API=0x030B0000)
endif()
target_compile_options(colxchg_extension PRIVATE -fno-strict-aliasing -fno-plt)
target_include_directories(colxchg_extension SYSTEM PRIVATE ${Python_INCLUDE_DIRS})
target_link_libraries(colxchg_extension PRIVATE colxchg ${CMAKE_DL_LIBS})
set_target_properties(colxchg_extension PROPERTIES OUTPUT_NAME _native PREFIX "" SUFFIX "${suffix}"
                      LIBRARY_OUTPUT_DIRECTORY "${package}" C_VISIBILITY_PRESET hidden
                      BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN")

set(package_files "")
macro(colxchg_add_to_package source name)
  add_custom_command(OUTPUT "${package}/${name}" DEPENDS "${source}" VERBATIM
                     COMMAND "${CMAKE_COMMAND}" -E copy "${source}" "${package}/${name}")
  list(APPEND package_files "${package}/${name}")
endmacro()

set(folder "${PROJECT_SOURCE_DIR}/src/python/colxchg")
file(GLOB_RECURSE names CONFIGURE_DEPENDS RELATIVE "${folder}" "${folder}/*.py" "${folder}/*.pyi" "${folder}/py.typed")
foreach(name ${names})
  colxchg_add_to_package("${folder}/${name}" "${name}")
endforeach()
file(GLOB names CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/include/colxchg/*.h")
foreach(name ${names})
  colxchg_add_to_package("${PROJECT_SOURCE_DIR}/${name}" "${name}")
endforeach()
colxchg_add_to_package("${PROJECT_BINARY_DIR}/colxchg.cdef" include/colxchg/colxchg.cdef)
colxchg_add_to_package("${COLXCHG_DLPACK_DIR}/dlpack/dlpack.h" include/dlpack/dlpack.h)
# A wheel holds no links, so the library goes in once, under the name that the loader asks for.
colxchg_add_to_package("$<TARGET_FILE:colxchg>" "libcolxchg.so.${PROJECT_VERSION_MAJOR}")
if(COLXCHG_WITH_ONEAPI)
  colxchg_add_to_package("$<TARGET_FILE:colxchg_oneapi>" "${COLXCHG_PLUGIN_NAME}")
endif()

add_custom_target(colxchg_python ALL DEPENDS ${package_files})
add_dependencies(colxchg_python colxchg colxchg_extension)

# Only a wheel installs this component.
install(DIRECTORY "${package}" DESTINATION . USE_SOURCE_PERMISSIONS COMPONENT python EXCLUDE_FROM_ALL
        PATTERN __pycache__ EXCLUDE)
