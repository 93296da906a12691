/* Preloaded into libvirtd and its QEMUs, which see a made-up topology.
 *
 * The kernel refuses CPUs and NUMA nodes that it does not have. So even CPUs
 * become EVEN_CPU, odd ones become ODD_CPU, and every node becomes node 0. */
#define _GNU_SOURCE
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

int sched_setaffinity(pid_t pid, size_t size, const cpu_set_t *asked)
{
    cpu_set_t real;

    CPU_ZERO(&real);
    for (size_t cpu = 0; cpu < size * 8; cpu++)
        if (CPU_ISSET_S(cpu, size, asked))
            CPU_SET(cpu % 2 ? ODD_CPU : EVEN_CPU, &real);
    return syscall(SYS_sched_setaffinity, pid, sizeof real, &real);
}

static const unsigned long node0 = 1;

/* The default policy, which is mode 0, takes no nodes. */

long set_mempolicy(int mode, const unsigned long *nodes, unsigned long count)
{
    return syscall(SYS_set_mempolicy, mode, mode ? &node0 : 0, mode ? 2 : 0);
}

long mbind(void *start, unsigned long length, int mode,
           const unsigned long *nodes, unsigned long count, unsigned flags)
{
    return syscall(SYS_mbind, start, length, mode, mode ? &node0 : 0,
                   mode ? 2 : 0, flags);
}
