/* Makes the Nth of the library's requests of one kind fail: those to libc by wrapping at link time,
 * and those to a device through its table of entry points, be it real or simulated. */
#pragma once

#include "check.h"

enum fault {
  FAULT_HOST_MEMORY,
  FAULT_THREAD,
  FAULT_DEVICE_MEMORY, /* pinned and managed memory too */
  FAULT_LAUNCH,
  FAULT_QUEUE, /* a transfer, or making, recording or waiting for an event or a stream */
  FAULT_SETUP, /* opening a GPU, or loading a kernel */
  FAULT_LIBRARY,
  FAULT_KINDS
};

/* With `for_good`, every later request fails too. `nth` counts from 0. */
void faults_arm(enum fault kind, int64_t nth, bool for_good);
void faults_disarm(void);
/* The requests that have failed since faults_arm. */
int64_t faults_fired(void);
/* The status that the armed kind must turn into. */
colxchg_status faults_status(void);
/* Whether this thread's requests count. On the library's own threads they always do. Gives the
 * former setting. */
bool faults_expose(bool exposed);

/* Set when this thread launches or transfers on a GPU, and cleared when it waits for a stream. */
extern _Thread_local bool gpu_work_is_queued;

/* Counts a request, and says whether it is to fail. */
bool fault_strikes(enum fault kind);
void faults_patch_cuda(void);
