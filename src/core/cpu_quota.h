/* The CPU time that a container allows, which the affinity mask does not show. */
#pragma once

#include <stdint.h>

/* The least quota of a process's cgroups and their ancestors, in CPUs and rounded up; INT64_MAX if
 * there is none. `membership` is a file like /proc/self/cgroup, and `root` is where the cgroups are
 * mounted. Allocates nothing. */
int64_t cpu_quota(const char *membership, const char *root);
