/* Writes the tape of a simulated training run: training_tape PATH OPERATIONS [RANK]
 *
 * Each step loads a batch, copies it, runs 24 layers forwards and backwards, reduces gradients on a
 * second queue, updates, and reads the loss. Launches have scopes and Python stacks, times have
 * noise, and operations are reported in bursts after their launches, as a vendor's library does. */
#include "base/hash.h"
#include "base/macros.h"
#include "base/vector.h"
#include "writing/tape_builder.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { LAYERS = 24, SHAPES = 3 };

#define ORIGIN_UNIX_NS (INT64_C(1800000000) * SECOND_NS)
#define DRAIN_NS (10 * MILLISECOND_NS)
#define TORCH "/opt/venv/lib/python3.12/site-packages/torch/"
#define ELEMENTWISE(functor)                                                                       \
    "void at::native::vectorized_elementwise_kernel<4, at::native::" functor                       \
    ", std::array<char*, 3ul> >(int, at::native::" functor ", std::array<char*, 3ul>)"

static const struct layer_kernel {
    const char *name, *source;
    int64_t duration_ns;
} layer_kernels[] = {
    {"void at::native::(anonymous namespace)::vectorized_layer_norm_kernel<c10::BFloat16, float>("
     "int, float, c10::BFloat16 const*, float*, c10::BFloat16*)",
     "h = self.norm(x)", 9000},
    {"nvjet_tst_192x192_64x4_2x1_v_bz_coopB_TNN", "q, k, v = self.qkv(h).chunk(3, -1)", 61000},
    {"void pytorch_flash::flash_fwd_kernel<Flash_fwd_kernel_traits<64, 128, 128, 4, false, false, "
     "cutlass::bfloat16_t>, false, true>(pytorch_flash::Flash_fwd_params)",
     "h = F.scaled_dot_product_attention(q, k, v)", 48000},
    {"void cutlass::Kernel2<cutlass_80_tensorop_bf16_s16816gemm_relu_bf16_128x128_32x4_tn_align8>("
     "cutlass_80_tensorop_bf16_s16816gemm_relu_bf16_128x128_32x4_tn_align8::Params)",
     "h = self.out(h)", 24000},
    {ELEMENTWISE("CUDAFunctor_add<c10::BFloat16>"), "x = x + h", 4000},
    {"nvjet_tst_192x192_64x4_2x1_v_bz_coopB_TNN", "h = self.up(x)", 82000},
    {"triton_poi_fused_add_gelu_mul_native_dropout_view_7", "h = F.gelu(h) * gate", 11000},
    {"sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn_n_tilesize128x128x64_warpgroupsize1x1x1_execute_"
     "segment_k_off_kernel__5x_cublas",
     "return x + self.down(h)", 77000},
};

enum { KERNELS = COUNT_OF(layer_kernels) };

/* A launch as it is made from one line. */
struct site {
    uint32_t call, work, stack, queue;
    int64_t duration_ns;
    uint64_t bytes;
};

struct run {
    struct tape_builder *tape;
    uint32_t thread, device, compute_queue, reduce_queue, depth;
    uint64_t launches, random;
    int64_t host_ns, compute_ns, reduce_ns, drained_ns;
    VECTOR(struct operation_record) unreported;
    struct site forward[KERNELS][SHAPES], backward[KERNELS], upload, reduce, update, download;
    uint32_t loader_stack, layer_names[LAYERS];
};

static uint32_t name(struct run *run, const char *text)
{
    return tape_builder_name(run->tape, text, strlen(text));
}

static void append(struct run *run, const struct record *record)
{
    tape_builder_append(run->tape, run->thread, record);
}

static int64_t noisy(struct run *run, int64_t value)
{
    run->random = hash_mix(run->random, 1);
    return value + (int64_t)(run->random % (uint64_t)(value / 16 + 1));
}

static uint32_t called(struct run *run, uint32_t caller, const char *function, const char *file,
                       uint32_t line, const char *source)
{
    uint32_t frame = tape_builder_define(
        run->tape, RECORD(frame, .function = name(run, function), .file = name(run, file),
                          .line = line, .source = name(run, source), .language = LANGUAGE_PYTHON));
    return tape_builder_define(run->tape, RECORD(stack, .parent = caller, .frame = frame));
}

static uint32_t script_line(struct run *run, uint32_t line, const char *source)
{
    uint32_t top = called(run, 0, "<module>", "/home/me/train.py", 90, "train()");
    return called(run, top, "train", "/home/me/train.py", line, source);
}

static struct site kernel_site(struct run *run, const char *kernel, uint32_t blocks, uint32_t stack,
                               int64_t duration_ns)
{
    uint32_t work =
        tape_builder_define(run->tape, RECORD(work, .name = name(run, kernel), .grid_x = blocks,
                                              .grid_y = 1, .grid_z = 1, .block_x = 128,
                                              .block_y = 1, .block_z = 1, .registers = 64));
    return (struct site){name(run, "cudaLaunchKernel"), work, stack, run->compute_queue,
                         duration_ns};
}

static struct site copy_site(struct run *run, enum memory_kind from, enum memory_kind to,
                             uint32_t stack, uint64_t bytes)
{
    uint32_t work =
        tape_builder_define(run->tape, RECORD(work, .kind = OPERATION_COPY, .source = from,
                                              .name = name(run, "copy"), .destination = to));
    return (struct site){name(run, "cudaMemcpyAsync"), work, stack, run->compute_queue,
                         2000 + (int64_t)bytes / 11,   bytes};
}

static void define_sites(struct run *run)
{
    uint32_t model = script_line(run, 62, "loss = model(batch)");
    uint32_t backward = script_line(run, 63, "loss.backward()");
    for (int level = 0; level < 3; level++)
        model = called(run, model, "_call_impl", TORCH "nn/modules/module.py", 1750, "");
    for (uint32_t i = 0; i < KERNELS; i++) {
        const struct layer_kernel *kernel = &layer_kernels[i];
        uint32_t stack = called(run, model, "forward", "/home/me/model.py", 30 + i, kernel->source);
        stack = called(run, stack, "forward", TORCH "nn/modules/linear.py", 125, "");
        for (uint32_t shape = 0; shape < SHAPES; shape++)
            run->forward[i][shape] = kernel_site(run, kernel->name, 132 * (shape + 1), stack,
                                                 kernel->duration_ns * (4 + shape) / 5);
        run->backward[i] = kernel_site(run, kernel->name, 1056, backward, 2 * kernel->duration_ns);
    }
    run->loader_stack = called(run, script_line(run, 60, "batch = next(batches)"), "read_batch",
                               "/home/me/data.py", 17, "tokens = tokenise(file.read())");
    run->upload = copy_site(run, MEMORY_PAGEABLE, MEMORY_DEVICE,
                            script_line(run, 61, "batch = batch.cuda()"), 4 << 20);
    run->reduce = kernel_site(run, "ncclDevKernel_AllReduce_Sum_bf16_RING_LL(ncclDevComm*)", 16,
                              backward, 300000);
    run->reduce.queue = run->reduce_queue;
    run->update = kernel_site(run, ELEMENTWISE("FusedAdamMathFunctor<float>"), 320,
                              script_line(run, 64, "optimiser.step()"), 35000);
    run->download = copy_site(run, MEMORY_DEVICE, MEMORY_PAGEABLE,
                              script_line(run, 65, "losses.append(loss.item())"), 4);
    for (int layer = 0; layer < LAYERS; layer++) {
        char text[32];
        snprintf(text, sizeof text, "layers.%d", layer);
        run->layer_names[layer] = name(run, text);
    }
}

static void report_finished(struct run *run)
{
    size_t kept = 0;
    VECTOR_EACH (operation, &run->unreported)
        if ((int64_t)operation->end <= run->host_ns)
            append(run, &operation->header);
        else
            run->unreported.items[kept++] = *operation;
    run->unreported.count = kept;
    tape_builder_append(run->tape, 0, RECORD(drained, .time = run->host_ns));
    run->drained_ns = run->host_ns;
}

static void launch(struct run *run, const struct site *site)
{
    append(run,
           RECORD(call_begin, .name = site->call, .time = run->host_ns += noisy(run, 4000),
                  .launch = ++run->launches, .stack = site->stack, .api = API_CUDA, .depth = 1));
    append(run,
           RECORD(call_end, .depth = 1, .time = run->host_ns += noisy(run, 4500), .operations = 1));
    int64_t *free_ns = site->queue == run->compute_queue ? &run->compute_ns : &run->reduce_ns;
    int64_t start_ns = GREATER(GREATER(*free_ns, run->compute_ns), run->host_ns) + noisy(run, 1000);
    *free_ns = start_ns + noisy(run, site->duration_ns);
    VECTOR_PUSH(&run->unreported,
                (struct operation_record){RECORD_HEADER(operation), .work = site->work,
                                          .launch = run->launches, .start = (uint64_t)start_ns,
                                          .end = (uint64_t)*free_ns, .bytes = site->bytes,
                                          .queue = site->queue});
    if (run->host_ns - run->drained_ns > DRAIN_NS)
        report_finished(run);
}

static void begin(struct run *run, uint32_t scope, enum scope_kind kind)
{
    append(run, RECORD(scope_begin, .depth = ++run->depth, .time = run->host_ns += 300,
                       .name = scope, .kind = kind));
}

static void end(struct run *run)
{
    append(run, RECORD(scope_end, .depth = run->depth--, .time = run->host_ns += 300));
}

static void wait_for_device(struct run *run, uint32_t stack)
{
    append(run, RECORD(call_begin, .name = name(run, "cudaStreamSynchronize"), .stack = stack,
                       .time = run->host_ns, .api = API_CUDA, .kind = CALL_WAIT, .depth = 1));
    run->host_ns =
        GREATER(run->host_ns, GREATER(run->compute_ns, run->reduce_ns)) + noisy(run, 3000);
    append(run, RECORD(call_end, .depth = 1, .time = run->host_ns));
}

static void run_step(struct run *run)
{
    begin(run, name(run, "step"), SCOPE_USER);
    for (int sample = 0; sample < 2; sample++)
        append(run, RECORD(host_sample, .stack = run->loader_stack, .thread = run->thread,
                           .period_ns = 2000000, .time = run->host_ns += noisy(run, 2000000),
                           .cpu_ns = 2000000));
    launch(run, &run->upload);
    begin(run, name(run, "forward"), SCOPE_USER);
    for (int layer = 0; layer < LAYERS; layer++) {
        begin(run, run->layer_names[layer], SCOPE_MODULE);
        for (int i = 0; i < KERNELS; i++)
            launch(run, &run->forward[i][layer % SHAPES]);
        end(run);
    }
    end(run);
    begin(run, name(run, "backward"), SCOPE_USER);
    for (int layer = 1; layer <= LAYERS; layer++) {
        for (int i = KERNELS; i-- > 0;)
            launch(run, &run->backward[i]);
        if (layer % 4 == 0)
            launch(run, &run->reduce);
    }
    end(run);
    run->compute_ns = GREATER(run->compute_ns, run->reduce_ns);
    begin(run, name(run, "AdamW.step"), SCOPE_OPTIMISER);
    for (int group = 0; group < 8; group++)
        launch(run, &run->update);
    end(run);
    launch(run, &run->download);
    wait_for_device(run, run->download.stack);
    end(run);
}

static void define_process(struct run *run, int rank)
{
    struct tape_builder *tape = run->tape;
    char host[32];
    snprintf(host, sizeof host, "node%d", GREATER(rank, 0));
    uint32_t process =
        tape_builder_define(tape, RECORD(process, .pid = 4242, .host = name(run, host),
                                         .command = name(run, "python train.py"),
                                         .rank_plus_one = (uint32_t)(rank + 1)));
    run->thread = tape_builder_define(tape, RECORD(thread, .process = process, .tid = 4242));
    run->device = tape_builder_define(tape, RECORD(device, .process = process, .api = API_CUDA,
                                                   .name = name(run, "Simulated GPU")));
    run->compute_queue =
        tape_builder_define(tape, RECORD(queue, .device = run->device, .number = 7));
    run->reduce_queue =
        tape_builder_define(tape, RECORD(queue, .device = run->device, .number = 13));
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        fputs("Usage: training_tape PATH OPERATIONS [RANK]\n", stderr);
        return 2;
    }
    int descriptor = open(argv[1], O_WRONLY | O_CREAT | O_TRUNC, 0666);
    if (descriptor < 0) {
        perror(argv[1]);
        return 1;
    }
    int rank = argc > 3 ? (int)strtol(argv[3], NULL, 10) : -1;
    struct run run = {tape_builder_open(descriptor, ORIGIN_UNIX_NS), .random = (uint64_t)rank};
    define_process(&run, rank);
    define_sites(&run);
    for (uint64_t wanted = strtoull(argv[2], NULL, 10); run.launches < wanted;)
        run_step(&run);
    report_finished(&run);
    VECTOR_FREE(&run.unreported);
    struct error error;
    if (!tape_builder_close(run.tape, &error) || close(descriptor) != 0) {
        fprintf(stderr, "cannot write %s\n", argv[1]);
        return 1;
    }
    return 0;
}
