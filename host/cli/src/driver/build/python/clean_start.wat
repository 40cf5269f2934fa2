;; A library that gives Python the same start in every build. componentize-py links it in as a native extension.
;;
;; The linker runs every library's relocations, and then their constructors, with this library after its own.
;; Only then does the interpreter start. All of this happens in the build; none of it runs in a driver's call.
(module
  (@dylink.0 (mem-info (memory 512 2) (table 2 0)) (needed "libpython3.14.so" "libc.so" "libwasi-emulated-signal.so"))
  (import "env" "memory" (memory 0))
  (import "env" "__indirect_function_table" (table 0 funcref))
  (import "env" "__memory_base" (global $memory_base i32))
  (import "env" "__table_base" (global $table_base i32))
  (import "env" "__stack_pointer" (global $stack_pointer (mut i32)))
  (import "env" "malloc" (func $malloc (param i32) (result i32)))
  (import "env" "free" (func $free (param i32)))
  (import "env" "putenv" (func $putenv (param i32) (result i32)))
  (import "env" "strsignal" (func $strsignal (param i32) (result i32)))
  (import "env" "PyImport_AppendInittab" (func $add_builtin_module (param i32 i32) (result i32)))
  (import "env" "PyModuleDef_Init" (func $init_definition (param i32) (result i32)))
  (import "env" "PyModule_GetDict" (func $globals_of (param i32) (result i32)))
  (import "env" "PyRun_StringFlags" (func $run_python (param i32 i32 i32 i32 i32) (result i32)))
  ;; Landmarks. In memory, Python is followed by libc, the process's clocks and the signals.
  ;; In each library, constants come before variables.
  (import "GOT.mem" "Py_Version" (global $python_constant (mut i32)))
  (import "GOT.mem" "_CLOCK_MONOTONIC" (global $libc_constant (mut i32)))
  (import "GOT.mem" "__stack_chk_guard" (global $stack_canary (mut i32)))

  (data (global.get $memory_base)
    "PYTHONHASHSEED=0\00"
    "encodings\00"
    "import posix; exec(posix.read(posix.open('/0/clean_import.py', posix.O_RDONLY), 65536))\00")
  ;; Offsets of those three strings, and of room for a PyModuleDef and its list of PyModuleDef_Slot.
  (global $hash_seed i32 (i32.const 0))
  (global $module_name i32 (i32.const 17))
  (global $program i32 (i32.const 27))
  (global $definition i32 (i32.const 256))
  (global $slots i32 (i32.const 384))
  (elem (global.get $table_base) $define_module $execute_module)

  ;; The memory from $python_constant up to this library's, as it was before any constructor ran.
  (global $copy (mut i32) (i32.const 0))

  (func (export "__wasm_apply_data_relocs")
    (local $size i32)
    (local.set $size (i32.sub (global.get $memory_base) (global.get $python_constant)))
    (global.set $copy (call $malloc (local.get $size)))
    (memory.copy (global.get $copy) (global.get $python_constant) (local.get $size)))

  (func (export "_initialize")
    ;; Python's constructor seeds mimalloc, which Python then never uses.
    (call $undo (global.get $python_constant) (i32.sub (global.get $libc_constant) (global.get $python_constant)))
    (call $undo (global.get $stack_canary) (i32.const 4))
    ;; The time at which the process began is among the bytes just before the names of the signals.
    (call $undo (i32.sub (call $strsignal (i32.const 0)) (i32.const 160)) (i32.const 160))
    (call $wipe_freed_blocks)
    (call $free (global.get $copy))
    (call $wipe_stack)
    (drop (call $putenv (call $address (global.get $hash_seed))))
    ;; `encodings` is the first module that Python would read from a file, and a built-in one takes its place.
    (drop (call $add_builtin_module (call $address (global.get $module_name)) (global.get $table_base))))

  (func $undo (param $from i32) (param $size i32)
    (memory.copy
      (local.get $from)
      (i32.add (global.get $copy) (i32.sub (local.get $from) (global.get $python_constant)))
      (local.get $size)))

  ;; Calls that have returned leave random numbers and file times below the stack pointer.
  (func $wipe_stack
    (memory.fill (i32.const 0) (i32.const 0) (global.get $stack_pointer)))

  ;; The constructors were handed their random numbers on the heap. The smallest blocks fill every gap there.
  (func $wipe_freed_blocks
    (local $count i32)
    (loop $next
      (memory.fill (call $malloc (i32.const 12)) (i32.const 0) (i32.const 12))
      (local.set $count (i32.add (local.get $count) (i32.const 1)))
      (br_if $next (i32.lt_u (local.get $count) (i32.const 256)))))

  (func $define_module (result i32)
    (local $it i32)
    (local.set $it (call $address (global.get $definition)))
    (i32.store (local.get $it) (i32.const 1)) ;; ob_refcnt
    (i32.store offset=20 (local.get $it) (call $address (global.get $module_name))) ;; m_name
    (i32.store offset=36 (local.get $it) (call $address (global.get $slots))) ;; m_slots
    (i32.store (call $address (global.get $slots)) (i32.const 2)) ;; Py_mod_exec
    (i32.store offset=4 (call $address (global.get $slots)) (i32.add (global.get $table_base) (i32.const 1)))
    (call $init_definition (local.get $it)))

  (func $execute_module (param $module i32) (result i32)
    (call $wipe_stack)
    (call $run_python
      (call $address (global.get $program))
      (i32.const 257) ;; Py_file_input
      (call $globals_of (local.get $module))
      (call $globals_of (local.get $module))
      (i32.const 0))
    (if (result i32) (then (i32.const 0)) (else (i32.const -1))))

  (func $address (param $offset i32) (result i32)
    (i32.add (global.get $memory_base) (local.get $offset))))
