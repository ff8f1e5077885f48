/* A stand-in for libcuda.so.1 and libnvidia-ml.so.1 with one GPU.
 *
 * It is compiled against the real cuda.h, so its signatures and constants are the real ones. It
 * rejects any call whose arguments or order the driver would reject, and multiplies on the CPU.
 * STANDIN selects a fault. */
#include <cuda.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REQUIRE(condition, error) do { if (!(condition)) return CUDA_ERROR_##error; } while (0)
#define NAME "NVIDIA Stand-in"
#define DEVICE 7 /* handles are opaque: the ordinal must not be passed in its place */
/* Handles and device pointers have high bits, which a call made with C ints would lose. */
#define CONTEXT ((CUcontext)0x7a0000000010)
#define MODULE ((CUmodule)0x7b0000000020)
#define KERNEL ((CUfunction)0x7c0000000030)
#define SLICE ((void *)0x7e0000000040)
#define DEVICE_BASE 0x7d0000000000ULL
#define DEVICE_STRIDE 0x1000000ULL

static int started, allocations;
static CUcontext current;
static struct { float *data; size_t size; } memory[8];

static int fault(const char *name) { return getenv("STANDIN") && !strcmp(getenv("STANDIN"), name); }

static int has_slices(void) { return fault("slice") || fault("slice-busy") || fault("slice-hidden-job"); }

/* A large launch is somebody's job. It leaves its process id in the file STANDIN_JOB, and loads the GPU while it lives. */
static int job_runs(void) {
    int pid = 0;
    FILE *file = getenv("STANDIN_JOB") ? fopen(getenv("STANDIN_JOB"), "r") : NULL;
    if (!file) return 0;
    char process[32];
    int found = fscanf(file, "%d", &pid);
    fclose(file);
    snprintf(process, sizeof process, "/proc/%d", pid);
    return found == 1 && !access(process, F_OK);
}

static float *at(CUdeviceptr pointer, size_t size) {
    CUdeviceptr index = (pointer - DEVICE_BASE) / DEVICE_STRIDE;
    int valid = index < (CUdeviceptr)allocations && pointer % DEVICE_STRIDE == 0 && size <= memory[index].size;
    return valid ? memory[index].data : NULL;
}

/* If STANDIN_GATE names a pipe, this blocks until a test has opened and closed its other end. */
static void wait_at_the_gate(void) {
    FILE *gate = getenv("STANDIN_GATE") ? fopen(getenv("STANDIN_GATE"), "r") : NULL;
    if (!gate) return;
    fgetc(gate);
    fclose(gate);
}

CUresult cuInit(unsigned flags) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    REQUIRE(flags == 0, INVALID_VALUE);
    if (fault("init-crash")) raise(SIGSEGV);
    if (fault("init-hang")) sleep(3600);
    wait_at_the_gate();
    REQUIRE(!fault("mismatch"), SYSTEM_DRIVER_MISMATCH);
    REQUIRE(!fault("stub"), STUB_LIBRARY);
    REQUIRE(!fault("unknown"), UNKNOWN);
    REQUIRE(!visible || visible[0] == '0', NO_DEVICE);
    REQUIRE(!fault("closed"), NO_DEVICE); /* as under Slurm's ConstrainDevices */
    started = 1;
    return CUDA_SUCCESS;
}
CUresult cuDriverGetVersion(int *version) { *version = fault("old") ? 12020 : 13000; return CUDA_SUCCESS; }
CUresult cuGetErrorName(CUresult error, const char **name) {
#define NAMED(code) case code: *name = #code; return CUDA_SUCCESS;
    switch (error) {
        NAMED(CUDA_ERROR_OUT_OF_MEMORY) NAMED(CUDA_ERROR_NO_DEVICE) NAMED(CUDA_ERROR_UNKNOWN)
        NAMED(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH) NAMED(CUDA_ERROR_STUB_LIBRARY) NAMED(CUDA_ERROR_ILLEGAL_ADDRESS)
        default: *name = NULL; return CUDA_ERROR_INVALID_VALUE;
    }
}
CUresult cuDeviceGetCount(int *count) { REQUIRE(started, NOT_INITIALIZED); *count = 1; return CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    REQUIRE(started, NOT_INITIALIZED);
    REQUIRE(ordinal == 0, INVALID_DEVICE);
    *device = DEVICE;
    return CUDA_SUCCESS;
}
CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
    REQUIRE(device == DEVICE, INVALID_DEVICE);
    snprintf(name, size, NAME);
    return CUDA_SUCCESS;
}
#undef cuDeviceGetUuid
CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) {
    REQUIRE(device == DEVICE, INVALID_DEVICE);
    memset(uuid, 0xab, sizeof *uuid);
    return CUDA_SUCCESS;
}
CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
    REQUIRE(device == DEVICE, INVALID_DEVICE);
    memset(uuid, has_slices() ? 0xcd : 0xab, sizeof *uuid);
    return CUDA_SUCCESS;
}
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    REQUIRE(device == DEVICE || fault("lenient"), INVALID_DEVICE); /* JAX passes the ordinal */
    switch (attribute) {
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = fault("pascal") ? 6 : 8; break;
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = fault("pascal") ? 1 : 6; break;
        case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE:
            *value = fault("exclusive") || fault("exclusive-idle") ? CU_COMPUTEMODE_EXCLUSIVE_PROCESS : CU_COMPUTEMODE_DEFAULT;
            break;
        default: REQUIRE(attribute > 0 && attribute < CU_DEVICE_ATTRIBUTE_MAX, INVALID_VALUE); *value = 32;
    }
    return CUDA_SUCCESS;
}
/* These are for TensorFlow and JAX, which ask when they list the GPUs. */
CUresult cuGetErrorString(CUresult error, const char **text) { return cuGetErrorName(error, text); }
CUresult cuDeviceTotalMem(size_t *size, CUdevice device) { *size = 24ULL << 30; return CUDA_SUCCESS; }
CUresult cuDeviceGetPCIBusId(char *text, int size, CUdevice device) {
    snprintf(text, size, "0000:01:00.0");
    return CUDA_SUCCESS;
}
CUresult cuDeviceComputeCapability(int *major, int *minor, CUdevice device) { *major = 8; *minor = 6; return 0; }
int nvmlInit_v2(void) { return 0; }
int nvmlInit(void) { return 0; }

static int is_retained;
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    REQUIRE(device == DEVICE, INVALID_DEVICE);
    if (fault("busy") || fault("full") || fault("exclusive") || fault("slice-busy")) abort(); /* it must be left alone */
    if (getenv("STANDIN_MARKER")) fclose(fopen(getenv("STANDIN_MARKER"), "w")); /* shows that a context was made */
    *context = CONTEXT;
    is_retained = 1;
    return CUDA_SUCCESS;
}
CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
    REQUIRE(device == DEVICE, INVALID_DEVICE);
    *flags = 0;
    *active = is_retained;
    return CUDA_SUCCESS;
}
CUresult cuCtxSetCurrent(CUcontext context) {
    REQUIRE(context == CONTEXT, INVALID_CONTEXT);
    current = context;
    return CUDA_SUCCESS;
}
CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    REQUIRE(current, INVALID_CONTEXT);
    REQUIRE(!fault("no-compiler"), JIT_COMPILER_NOT_FOUND);
    REQUIRE(!fault("compiler-off"), JIT_COMPILATION_DISABLED);
    REQUIRE(strstr(image, ".entry matmul(.param .u64 a, .param .u64 b, .param .u64 c, .param .u32 n)"), INVALID_PTX);
    REQUIRE(!strcmp((const char *)image + strlen(image) - 2, "}\n"), INVALID_PTX);
    *module = MODULE;
    return CUDA_SUCCESS;
}
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    REQUIRE(module == MODULE, INVALID_HANDLE);
    REQUIRE(!strcmp(name, "matmul"), NOT_FOUND);
    *function = KERNEL;
    return CUDA_SUCCESS;
}
CUresult cuMemAlloc(CUdeviceptr *pointer, size_t size) {
    REQUIRE(current, INVALID_CONTEXT);
    REQUIRE(size > 0 && size < DEVICE_STRIDE, INVALID_VALUE);
    REQUIRE(allocations < 8 && !fault("out-of-memory"), OUT_OF_MEMORY);
    memory[allocations].data = calloc(1, size);
    memory[allocations].size = size;
    *pointer = DEVICE_BASE + DEVICE_STRIDE * allocations++;
    return CUDA_SUCCESS;
}
CUresult cuMemcpyHtoD(CUdeviceptr target, const void *source, size_t size) {
    REQUIRE(at(target, size), INVALID_VALUE);
    memcpy(at(target, size), source, size);
    return CUDA_SUCCESS;
}
CUresult cuMemcpyDtoH(void *target, CUdeviceptr source, size_t size) {
    REQUIRE(at(source, size), INVALID_VALUE);
    memcpy(target, at(source, size), size);
    return CUDA_SUCCESS;
}
CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned grid_y, unsigned grid_z, unsigned threads,
                        unsigned block_y, unsigned block_z, unsigned shared, CUstream stream, void **arguments,
                        void **extra) {
    REQUIRE(function == KERNEL && !stream, INVALID_HANDLE);
    REQUIRE(grid_y == 1 && grid_z == 1 && block_y == 1 && block_z == 1, INVALID_VALUE);
    REQUIRE(threads <= 1024 && !shared && arguments && !extra, INVALID_VALUE);
    unsigned n = *(unsigned *)arguments[3];
    size_t size = n * n * sizeof(float);
    float *a = at(*(CUdeviceptr *)arguments[0], size), *b = at(*(CUdeviceptr *)arguments[1], size);
    float *c = at(*(CUdeviceptr *)arguments[2], size);
    REQUIRE(a && b && c && blocks <= n && threads <= n, ILLEGAL_ADDRESS);
    if (fault("crash")) raise(SIGSEGV);
    if (fault("idle")) return CUDA_SUCCESS;
    if (n > 64 && getenv("STANDIN_JOB")) {
        FILE *file = job_runs() ? NULL : fopen(getenv("STANDIN_JOB"), "w");
        if (file) fprintf(file, "%d", getpid()), fclose(file);
        usleep(1000);
        return CUDA_SUCCESS;
    }
    for (unsigned row = 0; row < blocks; row++)
        for (unsigned column = 0; column < threads; column++) {
            c[row * n + column] = 0;
            for (unsigned k = 0; k < n; k++) c[row * n + column] += a[row * n + k] * b[k * n + column];
        }
    if (fault("wrong")) c[n * n - 1] += 1;
    return CUDA_SUCCESS;
}
CUresult cuCtxSynchronize(void) {
    REQUIRE(current, INVALID_CONTEXT);
    if (fault("hang")) sleep(3600);
    REQUIRE(!fault("illegal-address"), ILLEGAL_ADDRESS);
    return CUDA_SUCCESS;
}

int nvmlInitWithFlags(unsigned flags) { return fault("mismatch") ? 18 : 0; }
const char *nvmlErrorString(int error) { return "NVML error"; }
int nvmlSystemGetDriverVersion(char *text, unsigned size) {
    snprintf(text, size, fault("old") ? "535.183.01" : "580.95.05");
    return fault("mismatch");
}
int nvmlDeviceGetCount_v2(unsigned *count) { *count = !fault("closed"); return fault("mismatch"); }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **handle) { *handle = &started; return index ? 2 : 0; }
int nvmlDeviceGetName(void *handle, char *text, unsigned size) { snprintf(text, size, NAME); return 0; }
int nvmlDeviceGetUUID(void *handle, char *text, unsigned size) {
    snprintf(text, size, handle == SLICE ? "MIG-cdcdcdcd-cdcd-cdcd-cdcd-cdcdcdcdcdcd" : "GPU-abababab-abab-abab-abab-abababababab");
    return 0;
}
/* As in nvml.h: a place without a slice is "not found", a GPU with slices has no load, and its memory needs privileges. */
int nvmlDeviceGetMaxMigDeviceCount(void *handle, unsigned *count) { *count = 7 * has_slices(); return 0; }
int nvmlDeviceGetMigDeviceHandleByIndex(void *handle, unsigned index, void **slice) {
    *slice = index == 2 ? SLICE : NULL;
    return index == 2 ? 0 : 6;
}
int nvmlDeviceGetCudaComputeCapability(void *handle, int *major, int *minor) { *major = 8; *minor = 6; return 0; }
int nvmlDeviceGetMemoryInfo(void *handle, unsigned long long *total_free_used) {
    if (has_slices() && handle != SLICE) return 4;
    total_free_used[0] = 24ULL << 30;
    int has_filled = getenv("STANDIN_FULL_IF") && !access(getenv("STANDIN_FULL_IF"), F_OK);
    total_free_used[1] = fault("full") || has_filled ? 300 << 20 : 23ULL << 30;
    if (has_slices()) total_free_used[1] = total_free_used[0] - (fault("slice-hidden-job") ? 4ULL << 30 : 40 << 20);
    total_free_used[2] = total_free_used[0] - total_free_used[1];
    return 0;
}
int nvmlDeviceGetUtilizationRates(void *handle, unsigned *gpu_memory) {
    static int readings;
    if (has_slices()) return 3;
    int is_busy = job_runs() || fault("busy") || (fault("scrubbing") && !readings++);
    gpu_memory[0] = gpu_memory[1] = is_busy ? 97 : 0;
    return 0;
}
/* As in nvml.h, a list that does not fit is an error, which gives the length that is needed. */
int nvmlDeviceGetComputeRunningProcesses_v3(void *handle, unsigned *count, void *list) {
    unsigned running = fault("busy") || fault("full") || fault("exclusive") || job_runs(), room = *count;
    if (has_slices() && handle != SLICE) return 4;
    running |= fault("slice-busy");
    *count = running;
    return room < running ? 7 : 0;
}
