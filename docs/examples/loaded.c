/* Loads the library at run time, as another language's runtime would, and copies a transpose. */
#include <dlfcn.h>
#include <stdio.h>

#include <colxchg/colxchg.h>

int main(void) {
  void *library = dlopen("libcolxchg.so.0", RTLD_NOW | RTLD_LOCAL);
  colxchg_status (*copy)(const colxchg_view *, const colxchg_view *, const colxchg_options *,
                         colxchg_error *) = NULL;
  if (!library || !(*(void **)&copy = dlsym(library, "colxchg_copy"))) {
    fprintf(stderr, "%s\n", dlerror());
    return 1;
  }
  float from[6] = {0, 1, 2, 3, 4, 5}, to[6] = {0};
  const int64_t shape[] = {3, 2}, transposed[] = {1, 3};
  const colxchg_view dst = {
      to, {COLXCHG_DEVICE_CPU, 0}, 2, {COLXCHG_DTYPE_FLOAT, 32, 1}, shape, NULL, 0};
  const colxchg_view src = {
      from, {COLXCHG_DEVICE_CPU, 0}, 2, {COLXCHG_DTYPE_FLOAT, 32, 1}, shape, transposed, 0};
  colxchg_error error;
  if (copy(&dst, &src, NULL, &error) != COLXCHG_OK) {
    fprintf(stderr, "%s\n", error.message);
    return 1;
  }
  printf("%g %g %g %g %g %g\n", to[0], to[1], to[2], to[3], to[4], to[5]);
  return dlclose(library);
}
