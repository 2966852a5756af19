# A toolchain for 64-bit Arm: Debian's cross compiler, with qemu-user to run what it builds.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(DEBIAN_ARCHITECTURE arm64)
find_program(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
find_program(QEMU qemu-aarch64)
if(NOT CMAKE_C_COMPILER OR NOT QEMU)
  message(FATAL_ERROR "Install gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user.")
endif()
# Emulating the default CPU's pointer authentication would take most of the time.
set(CMAKE_CROSSCOMPILING_EMULATOR "${QEMU}" -cpu neoverse-n1 -L /usr/aarch64-linux-gnu)
