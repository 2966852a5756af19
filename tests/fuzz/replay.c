/* Runs a fuzz target on the files that it is given, for builds without libFuzzer. */
#include <stdio.h>
#include <stdlib.h>

#include "fuzz.h"

enum { LARGEST_INPUT = 1 << 16 };

int main(int count, char **paths) {
  static uint8_t contents[LARGEST_INPUT];
  CHECK(count > 1);
  for (int i = 1; i < count; i++) {
    FILE *file = fopen(paths[i], "rb");
    CHECK(file);
    const size_t size = fread(contents, 1, sizeof contents, file);
    CHECK(feof(file) && fclose(file) == 0);
    fprintf(stderr, "%s\n", paths[i]);
    uint8_t *input = exact_copy(contents, size);
    LLVMFuzzerTestOneInput(input, size);
    free(input);
  }
  return 0;
}
