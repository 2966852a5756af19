# The install: the library, its headers, declarations for cffi, colxchg.pc and a CMake package.

include(CMakePackageConfigHelpers)

# cffi reads no preprocessor line, so the headers are run through the compiler's, less their includes.
set(headers "${COLXCHG_DLPACK_DIR}/dlpack/dlpack.h" "${PROJECT_SOURCE_DIR}/include/colxchg/arrow.h"
            "${PROJECT_SOURCE_DIR}/include/colxchg/colxchg.h")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})
set(joined "")
foreach(header ${headers})
  file(READ "${header}" text)
  string(APPEND joined "${text}")
endforeach()
string(REGEX REPLACE "#include <[^>]*>" "" joined "${joined}")
string(REGEX MATCHALL "#define (COLXCHG_VERSION|ARROW_FLAG|ARROW_DEVICE|DLPACK_FLAG|DLPACK_M[A-Z]+)_[A-Z_]+ " macros "${joined}")
foreach(macro ${macros})
  string(REGEX REPLACE "#define ([A-Z_]+) " "enum { KEPT_\\1 = \\1 };\n" constant "${macro}")
  string(APPEND joined "${constant}")
endforeach()
file(WRITE "${PROJECT_BINARY_DIR}/declarations.c" "${joined}")
execute_process(COMMAND "${CMAKE_C_COMPILER}" -E -P "${PROJECT_BINARY_DIR}/declarations.c"
                OUTPUT_VARIABLE declarations COMMAND_ERROR_IS_FATAL ANY)
string(REPLACE "KEPT_" "" declarations "${declarations}")
file(WRITE "${PROJECT_BINARY_DIR}/colxchg.cdef" "${declarations}")

set(private_headers "${CMAKE_INSTALL_INCLUDEDIR}/colxchg/private")
install(TARGETS colxchg EXPORT colxchg INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}" "${private_headers}")
install(DIRECTORY include/colxchg DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(FILES "${PROJECT_BINARY_DIR}/colxchg.cdef" DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/colxchg")
install(DIRECTORY "${COLXCHG_DLPACK_DIR}/dlpack" DESTINATION "${private_headers}")

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/colxchg")
install(EXPORT colxchg NAMESPACE colxchg:: FILE colxchg-config.cmake DESTINATION "${package_folder}")
write_basic_package_version_file(colxchg-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES "${PROJECT_BINARY_DIR}/colxchg-config-version.cmake" DESTINATION "${package_folder}")

# Paths are relative to the .pc file, so that the install can be moved.
file(RELATIVE_PATH PKGCONFIG_INCLUDEDIR "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(pkgconfig/colxchg.pc.in colxchg.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/colxchg.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
