/* Child processes that run the test program afresh. CUDA does not survive a bare fork. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Whether qemu-user runs this program. It crashes if a forked child of several threads starts one.
 */
bool process_is_emulated(void);

/* Its arguments after the program's name, ended by NULL. A failed assertion there ends it. */
pid_t process_start(const char *first, ...);
/* Waits until it ends or stops, and gives the status as waitpid does. */
int process_wait(pid_t child);

/* Makes an empty folder the kernel cache of this process and its children, until exit or the next
 * call, and gives its path. */
const char *cache_use_fresh_folder(void);
/* Visits the files of that folder, and gives their number. `visit` may be NULL. */
int cache_each_file(void (*visit)(const char *path, off_t size));
