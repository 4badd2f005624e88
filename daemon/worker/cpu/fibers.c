/* swapcontext makes a system call, and there are a thousand switches for each barrier. So a context
 * only starts a fiber, and the compiler's own jumps do the rest. */
#include "worker/cpu/fibers.h"

#include <sys/mman.h>
#include <ucontext.h>

#include "block/layout.h"

/* The odd part spreads the stacks' tops over the cache. */
#define STACK_BYTES (128 * KIB + 5 * CACHE_LINE)
#define JUMP_WORDS 5
/* AddressSanitizer would take a jump between stacks for an exception, and GCC would keep values in
 * the registers that a callee does not seem to use. */
#if __has_attribute(noipa)
#define SWITCHES __attribute__((noipa, no_sanitize_address))
#else
#define SWITCHES __attribute__((noinline, no_sanitize_address))
#endif

struct fibers {
    void (*play)(uint32_t thread);
    uint32_t round;
    uint32_t current;
    uint32_t unfinished;
    void *home[JUMP_WORDS];
    struct fiber {
        void *place[JUMP_WORDS];
        bool finished;
    } all[BLOCK_PACKETS];
};

static __thread struct fibers *own;

SWITCHES static void jump(void *to[JUMP_WORDS])
{
    __builtin_longjmp(to, 1);
}

SWITCHES static void change(void *from[JUMP_WORDS], void *to[JUMP_WORDS])
{
    if (__builtin_setjmp(from) == 0)
        jump(to);
}

SWITCHES uint32_t fibers_pause(void)
{
    struct fibers *fibers = own;
    change(fibers->all[fibers->current].place, fibers->home);
    return fibers->round;
}

SWITCHES static void live(void)
{
    for (struct fibers *fibers = own;; fibers->unfinished--) {
        fibers_pause();
        fibers->play(fibers->current);
        fibers->all[fibers->current].finished = true;
    }
}

SWITCHES static void start(uint8_t *stack)
{
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
    context.uc_link = NULL;
    makecontext(&context, live, 0);
    if (__builtin_setjmp(own->home) == 0)
        setcontext(&context);
}

static void make_fibers(void)
{
    uint8_t *stacks = mmap(NULL, BLOCK_PACKETS * STACK_BYTES, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    must(stacks == MAP_FAILED ? NULL : stacks);
    madvise(stacks, BLOCK_PACKETS * STACK_BYTES, MADV_NOHUGEPAGE);
    for (own = allocate(sizeof *own); own->current < BLOCK_PACKETS; own->current++)
        start(stacks + own->current * STACK_BYTES);
}

/* A thread that has returned is waited for no longer. */
void fibers_run(void (*play)(uint32_t thread))
{
    if (!own)
        make_fibers();
    struct fibers *fibers = own;
    fibers->play = play;
    fibers->unfinished = BLOCK_PACKETS;
    for (fibers->round = 0; fibers->unfinished; fibers->round++) {
        for (fibers->current = 0; fibers->current < BLOCK_PACKETS; fibers->current++) {
            struct fiber *fiber = &fibers->all[fibers->current];
            fiber->finished &= fibers->round != 0;
            if (!fiber->finished)
                change(fibers->home, fiber->place);
        }
    }
}
