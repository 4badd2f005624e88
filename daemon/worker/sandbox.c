#include "worker/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/landlock.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define DENY SCMP_ACT_ERRNO(EPERM)
#define READ_ACCESS (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
#define TRUNCATE_ACCESS (UINT64_C(1) << 14) /* newer than some headers */

/* Ways to reach other processes, the network or the kernel's insides. */
static const char *const denied_to_all[] = {"ptrace",
                                            "process_vm_readv",
                                            "process_vm_writev",
                                            "pidfd_open",
                                            "pidfd_getfd",
                                            "pidfd_send_signal",
                                            "io_uring_setup",
                                            "bpf",
                                            "perf_event_open",
                                            "userfaultfd",
                                            "unshare",
                                            "setns",
                                            "keyctl",
                                            "add_key",
                                            "request_key",
                                            "socketcall",
                                            NULL};

/* Starting programs, signalling them, and changing files in ways that Landlock may not cover. */
static const char *const denied_to_judges[] = {"execve",
                                               "execveat",
                                               "fork",
                                               "vfork",
                                               "kill",
                                               "tkill",
                                               "rt_sigqueueinfo",
                                               "rt_tgsigqueueinfo",
                                               "setsid",
                                               "setpgid",
                                               "chmod",
                                               "fchmod",
                                               "fchmodat",
                                               "fchmodat2",
                                               "chown",
                                               "fchown",
                                               "lchown",
                                               "fchownat",
                                               "truncate",
                                               "utime",
                                               "utimes",
                                               "utimensat",
                                               "futimesat",
                                               "setxattr",
                                               "lsetxattr",
                                               "fsetxattr",
                                               "removexattr",
                                               "lremovexattr",
                                               "fremovexattr",
                                               NULL};

static const char *const denied_without_a_folder[] = {"unlinkat", "rename", "renameat", "renameat2",
                                                      NULL};

static bool compiles(enum confinement confinement)
{
    return confinement == CONFINE_COMPILER || confinement == CONFINE_DRIVERS_COMPILER;
}

static bool runs_a_driver(enum confinement confinement)
{
    return confinement != CONFINE_COMPILER && confinement != CONFINE_FILTER;
}

static int drop_capabilities(enum confinement confinement)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct now[2];
    struct __user_cap_data_struct kept[2] = {0};
    if (syscall(SYS_capget, &header, now))
        return -1;
    /* Under sudo, a kernel's includes lie in someone else's home. */
    if (compiles(confinement))
        kept[0].permitted = kept[0].effective =
            now[0].permitted & (1u << CAP_DAC_OVERRIDE | 1u << CAP_DAC_READ_SEARCH);
    /* Only root may shrink the bounding set. For others, no_new_privs makes it moot. */
    for (int number = 0; !compiles(confinement) && prctl(PR_CAPBSET_DROP, number, 0, 0, 0) == 0;)
        number++;
    return (int)syscall(SYS_capset, &header, kept) || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
}

static void allow_folder(int rules, const char *path, uint64_t access)
{
    struct landlock_path_beneath_attr rule = {access, open(path, O_PATH | O_CLOEXEC)};
    if (rule.parent_fd < 0)
        return;
    syscall(SYS_landlock_add_rule, rules, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
    close(rule.parent_fd);
}

/* Does nothing on a kernel that lacks Landlock. */
static int restrict_files(enum confinement confinement, const char *folder)
{
    static const char *const system_folders[] = {"/usr", "/lib", "/lib64", "/proc", "/sys"};
    long version = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    if (version < 1)
        return 0;
    uint64_t truncating = version >= 3 ? TRUNCATE_ACCESS : 0;
    struct landlock_ruleset_attr handled = {.handled_access_fs =
                                                (2 * LANDLOCK_ACCESS_FS_MAKE_SYM - 1) | truncating};
    int rules = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    if (rules < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(system_folders); i++)
        allow_folder(rules, system_folders[i], READ_ACCESS);
    if (runs_a_driver(confinement)) {
        /* A driver's libraries may be anywhere, and it names its threads through /proc. */
        allow_folder(rules, "/", READ_ACCESS);
        allow_folder(rules, "/dev", LANDLOCK_ACCESS_FS_WRITE_FILE | truncating);
        allow_folder(rules, "/proc/self", LANDLOCK_ACCESS_FS_WRITE_FILE | truncating);
    }
    if (confinement == CONFINE_ANY_DRIVER)
        allow_folder(rules, folder, handled.handled_access_fs);
    int result = (int)syscall(SYS_landlock_restrict_self, rules, 0);
    close(rules);
    return result;
}

static int deny_all(scmp_filter_ctx filter, const char *const names[])
{
    int result = 0;
    for (; *names && result == 0; names++) {
        int number = seccomp_syscall_resolve_name(*names);
        /* Others do not exist on this architecture, or are newer than libseccomp. */
        if (number >= 0)
            result = seccomp_rule_add(filter, DENY, number, 0);
    }
    return result;
}

static int restrict_calls(enum confinement confinement)
{
    scmp_filter_ctx filter = must(seccomp_init(SCMP_ACT_ALLOW));
    scmp_datum_t self = (scmp_datum_t)getpid();
    /* A GPU driver talks to its own daemons through Unix sockets. */
    bool failed = deny_all(filter, denied_to_all) ||
                  seccomp_rule_add(filter, DENY, SCMP_SYS(socket), runs_a_driver(confinement),
                                   SCMP_A0(SCMP_CMP_NE, AF_UNIX, 0)) ||
                  seccomp_rule_add(filter, DENY, SCMP_SYS(ioctl), 1,
                                   SCMP_A1(SCMP_CMP_MASKED_EQ, UINT32_MAX, TIOCSTI));
    /* clone3's flags cannot be seen here. The C library falls back to clone, for threads only.
     * NVIDIA's driver will not start unless its unlink of a socket succeeds or finds nothing. */
    if (!compiles(confinement))
        failed =
            failed || deny_all(filter, denied_to_judges) ||
            (confinement != CONFINE_ANY_DRIVER && deny_all(filter, denied_without_a_folder)) ||
            seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOENT), SCMP_SYS(unlink), 0) ||
            seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0) ||
            seccomp_rule_add(filter, DENY, SCMP_SYS(clone), 1,
                             SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, 0)) ||
            seccomp_rule_add(filter, DENY, SCMP_SYS(tgkill), 1, SCMP_A0(SCMP_CMP_NE, self, 0)) ||
            seccomp_rule_add(filter, DENY, SCMP_SYS(prlimit64), 1, SCMP_A0(SCMP_CMP_NE, 0, 0));
    failed = failed || seccomp_load(filter);
    seccomp_release(filter);
    return failed ? -1 : 0;
}

int sandbox_enter(enum confinement confinement, const char *folder, struct error *error)
{
    if (drop_capabilities(confinement))
        return fail_errno(error, "the filter worker cannot drop its capabilities");
    if (!compiles(confinement) && restrict_files(confinement, folder))
        return fail_errno(error, "the filter worker cannot confine itself with Landlock");
    if (restrict_calls(confinement))
        return fail_errno(error, "the filter worker cannot confine itself with seccomp");
    return 0;
}
