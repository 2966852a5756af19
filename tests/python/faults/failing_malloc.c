/* Preloaded into Python, under PYTHONMALLOC=malloc, this fails the Nth allocation that the library
 * or its extension module makes, itself or through Python's API. Those of other modules, and of
 * Python code that the extension did not call, always succeed. It also counts the blocks left. */
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <unwind.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *data, size_t size);
void __libc_free(void *data);

enum owner { SELF, PYTHON, EXTENSION, LIBRARY, OTHER };
enum { MOST_BLOCKS = 8192 };

static struct code { uintptr_t start, size; } codes[OTHER];

static atomic_bool armed;
static bool lasting;
static _Atomic int64_t countdown, fired;
static pthread_t main_thread;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static void *blocks[MOST_BLOCKS];
static atomic_int block_count;

static int find_code(struct dl_phdr_info *object, size_t size, void *context) {
  (void)size;
  struct code *code = context;
  for (int i = 0; i < object->dlpi_phnum; i++) {
    const struct code found = {object->dlpi_addr + object->dlpi_phdr[i].p_vaddr,
                               object->dlpi_phdr[i].p_memsz};
    if (object->dlpi_phdr[i].p_type == PT_LOAD && code->start - found.start < found.size)
      return *code = found, true;
  }
  return false;
}

/* Takes the address of one function of each. */
void faults_watch(uintptr_t python, uintptr_t extension, uintptr_t library) {
  const uintptr_t functions[] = {(uintptr_t)find_code, python, extension, library};
  for (int owner = SELF; owner < OTHER; owner++) {
    codes[owner].start = functions[owner];
    dl_iterate_phdr(find_code, &codes[owner]);
  }
  main_thread = pthread_self();
}

/* With `for_good`, every later request fails too. `nth` counts from 0. */
void faults_arm(int nth, int for_good) {
  countdown = nth;
  lasting = for_good;
  fired = 0;
  armed = true;
}

/* Gives the number of requests that failed. */
int faults_disarm(void) {
  armed = false;
  return (int)fired;
}

/* The blocks that were given while it was armed and are not yet freed. They are then forgotten. */
int faults_take_leaks(void) {
  pthread_mutex_lock(&mutex);
  const int count = atomic_exchange(&block_count, 0);
  pthread_mutex_unlock(&mutex);
  return count;
}

static enum owner owner_of(uintptr_t address) {
  enum owner owner = SELF;
  while (owner < OTHER && address - codes[owner].start >= codes[owner].size) owner++;
  return owner;
}

static _Unwind_Reason_Code skip_python(struct _Unwind_Context *frame, void *context) {
  enum owner *owner = context;
  *owner = owner_of(_Unwind_GetIP(frame));
  return *owner <= PYTHON ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static bool is_watched(const void *caller) {
  if (!armed) return false;
  enum owner owner = owner_of((uintptr_t)caller);
  /* Python aborts if it cannot make the state of another thread. */
  if (owner == PYTHON && pthread_equal(pthread_self(), main_thread))
    _Unwind_Backtrace(skip_python, &owner);
  return owner == EXTENSION || owner == LIBRARY;
}

static bool strikes(void) {
  /* CPython tries without end to enter some exception handlers, so even "for good" must end. */
  enum { MOST_FAILURES = 10000 };
  const int64_t left = countdown--;
  if (left > 0 || -left >= (lasting ? MOST_FAILURES : 1)) return false;
  fired++;
  errno = ENOMEM;
  return true;
}

static void *remember(void *block) {
  pthread_mutex_lock(&mutex);
  if (block_count == MOST_BLOCKS) abort();
  if (block) blocks[block_count++] = block;
  pthread_mutex_unlock(&mutex);
  return block;
}

static bool forget(const void *block) {
  if (!block_count) return false;
  pthread_mutex_lock(&mutex);
  int at = block_count - 1;
  while (at >= 0 && blocks[at] != block) at--;
  if (at >= 0) blocks[at] = blocks[--block_count];
  pthread_mutex_unlock(&mutex);
  return at >= 0;
}

void *malloc(size_t size) {
  if (!is_watched(__builtin_return_address(0))) return __libc_malloc(size);
  return strikes() ? NULL : remember(__libc_malloc(size));
}

void *calloc(size_t nmemb, size_t size) {
  if (!is_watched(__builtin_return_address(0))) return __libc_calloc(nmemb, size);
  return strikes() ? NULL : remember(__libc_calloc(nmemb, size));
}

void *realloc(void *ptr, size_t size) {
  const bool watched = is_watched(__builtin_return_address(0));
  if (watched && strikes()) return NULL;
  const bool known = forget(ptr);
  void *block = __libc_realloc(ptr, size);
  return watched || known ? remember(block) : block;
}

void free(void *ptr) {
  forget(ptr);
  __libc_free(ptr);
}
