/* A QEMU 7.2 plugin. Whenever the guest asks for its parent's process id, which nothing else in
   the runtime does, this prints how many instructions have run so far. One guest thread only. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* From qemu-plugin.h, which Debian does not package. */
typedef uint64_t plugin_id;
typedef struct { const char *target_name; } plugin_info;
enum { INLINE_ADD_U64 };
size_t qemu_plugin_tb_n_insns(const void *block);
void qemu_plugin_register_vcpu_tb_exec_inline(void *block, int op, void *counter, uint64_t amount);
void qemu_plugin_register_vcpu_tb_trans_cb(plugin_id, void (*)(plugin_id, void *));
void qemu_plugin_register_vcpu_syscall_cb(plugin_id, void (*)(plugin_id, unsigned, int64_t));

int qemu_plugin_version = 1;
static uint64_t executed;
static int64_t getppid_number;

static void on_translation(plugin_id id, void *block) {
    size_t length = qemu_plugin_tb_n_insns(block);
    qemu_plugin_register_vcpu_tb_exec_inline(block, INLINE_ADD_U64, &executed, length);
}

static void on_system_call(plugin_id id, unsigned cpu, int64_t number) {
    if (number == getppid_number) fprintf(stderr, "executed %" PRIu64 "\n", executed);
}

int qemu_plugin_install(plugin_id id, const plugin_info *info, int argc, char **argv) {
    getppid_number = strcmp(info->target_name, "aarch64") == 0 ? 173 : 64;
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
    qemu_plugin_register_vcpu_syscall_cb(id, on_system_call);
    return 0;
}
