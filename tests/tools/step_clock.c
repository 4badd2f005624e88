/* Preloaded into one program, puts its wall clock a year ahead for as long as the file that
 * CLOCK_IS_AHEAD names exists. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define YEAR_S (365L * 24 * 60 * 60)

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int clock_gettime(clockid_t clock, struct timespec *now)
{
    int result = (int)syscall(SYS_clock_gettime, clock, now);
    const char *sign = getenv("CLOCK_IS_AHEAD");
    if (result == 0 && clock == CLOCK_REALTIME && sign && access(sign, F_OK) == 0)
        now->tv_sec += YEAR_S;
    return result;
}
