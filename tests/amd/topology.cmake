# Writes what the kernel driver would show in sysfs: one CPU, node 0, and two gfx90a GPUs.

function(amd_write_properties path)
    string(REPLACE ";" "\n" lines "${ARGN}")
    string(REPLACE "=" " " lines "${lines}")
    file(WRITE ${path} "${lines}\n")
endfunction()

function(amd_write_link nodes from to index)
    amd_write_properties(${nodes}/${from}/io_links/${index}/properties
        type=2 version_major=0 version_minor=0 node_from=${from} node_to=${to} weight=20 flags=1)
endfunction()

function(amd_write_topology root)
    set(nodes ${root}/nodes)
    file(WRITE ${root}/generation_id "1\n")
    amd_write_properties(${root}/system_properties platform_oem=0 platform_id=0 platform_rev=0)

    file(WRITE ${nodes}/0/gpu_id "0\n")
    file(WRITE ${nodes}/0/name "\n")
    file(MAKE_DIRECTORY ${nodes}/0/caches)
    amd_write_properties(${nodes}/0/properties
        cpu_cores_count=1 simd_count=0 mem_banks_count=1 caches_count=0 io_links_count=2
        cpu_core_id_base=0 max_engine_clk_ccompute=3000)
    amd_write_properties(${nodes}/0/mem_banks/0/properties
        heap_type=0 size_in_bytes=8589934592 flags=0 width=64 mem_clk_max=3200)

    foreach(gpu 0 1)
        math(EXPR node "${gpu} + 1")
        math(EXPR id "1000 + ${gpu}")
        math(EXPR minor "128 + ${gpu}")
        math(EXPR bus "${node} << 8")
        math(EXPR serial "0xabc0 + ${gpu}")
        math(EXPR first_simd "0x80000000 + (${node} << 12)")
        file(WRITE ${nodes}/${node}/gpu_id "${id}\n")
        file(WRITE ${nodes}/${node}/name "simulated\n")
        amd_write_properties(${nodes}/${node}/properties
            vendor_id=4098 device_id=29711 gfx_target_version=90010 capability=8832
            unique_id=${serial} domain=0 location_id=${bus} drm_render_minor=${minor} hive_id=0
            fw_version=90 sdma_fw_version=8 max_engine_clk_fcompute=1700 num_xcc=1
            cpu_cores_count=0 simd_count=16 simd_id_base=${first_simd} simd_per_cu=4
            array_count=1 simd_arrays_per_engine=1 cu_per_simd_array=4 max_waves_per_simd=8
            wave_front_size=64 max_slots_scratch_cu=32 lds_size_in_kb=64 gds_size_in_kb=0
            num_gws=64
            num_cp_queues=24 num_sdma_engines=2 num_sdma_xgmi_engines=0 num_sdma_queues_per_engine=8
            local_mem_size=0 mem_banks_count=1 caches_count=1 io_links_count=1)
        amd_write_properties(${nodes}/${node}/mem_banks/0/properties
            heap_type=1 size_in_bytes=2147483648 flags=0 width=4096 mem_clk_max=1600)
        amd_write_properties(${nodes}/${node}/caches/0/properties
            processor_id_low=${first_simd} level=2 size=8192 cache_line_size=64 type=9)
        amd_write_link(${nodes} 0 ${node} ${gpu})
        amd_write_link(${nodes} ${node} 0 0)
    endforeach()
endfunction()
