#include "base/user.h"

#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int user_become(const char *name, struct error *error)
{
    const struct passwd *user = getpwnam(name);
    if (!user)
        return fail_usage(error, "there is no user \"%s\"", name);
    uid_t uid = user->pw_uid;
    gid_t gid = user->pw_gid;
    if (uid != geteuid() &&
        (prctl(PR_SET_KEEPCAPS, 1) || initgroups(name, gid) || setgid(gid) || setuid(uid)))
        return fail_errno(error, "cannot become the user \"%s\"", name);
    return 0;
}

bool user_is_capable(unsigned capability)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    return syscall(SYS_capget, &header, sets) == 0 &&
           sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

static int set_capabilities(bool wanted, struct error *error)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    if (wanted && syscall(SYS_capget, &header, sets))
        return fail_errno(error, "cannot read this process's capabilities");
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        sets[i].effective = sets[i].permitted;
    if (syscall(SYS_capset, &header, sets))
        return fail_errno(error, "cannot change this process's capabilities");
    return 0;
}

int user_regain_capabilities(struct error *error)
{
    return set_capabilities(true, error);
}

int user_forfeit_capabilities(struct error *error)
{
    return geteuid() ? set_capabilities(false, error) : 0;
}
