//! Loads libcolxchg at run time: a matrix becomes an Arrow array, and is transposed.
//!
//! Usage: rustc --edition 2021 with_rust.rs && ./with_rust <path of libcolxchg>

use std::ffi::{c_char, c_int, c_void, CStr, CString};
use std::mem::{transmute_copy, MaybeUninit};
use std::ptr::{null, null_mut};

#[link(name = "dl")]
extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    fn dlerror() -> *const c_char;
}
const RTLD_NOW: c_int = 2;

#[repr(C)]
struct Dtype(u8, u8, u16);

#[repr(C)]
struct View {
    data: *mut i32,
    device: [i32; 2],
    ndim: i32,
    dtype: Dtype,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

#[repr(C)]
struct ArrowArray {
    length: i64,
    null_count: i64,
    offset: i64,
    n_buffers: i64,
    n_children: i64,
    buffers: *const *const c_void,
    children: *const *const ArrowArray,
    dictionary: *const ArrowArray,
    release: Option<unsafe extern "C" fn(*mut ArrowArray)>,
    private_data: *mut c_void,
}

type Error = [c_char; 1024];
type Column = *mut c_void;
type Options = *const c_void;
type Release = unsafe extern "C" fn(*mut c_void);
type FromView =
    unsafe extern "C" fn(&View, Release, *mut c_void, Options, &mut Column, &mut Error) -> i32;
type ToArrow =
    unsafe extern "C" fn(Column, Options, *mut c_void, *mut ArrowArray, &mut Error) -> i32;
type CopyViews = unsafe extern "C" fn(&View, &View, Options, &mut Error) -> i32;

unsafe fn found(pointer: *mut c_void) -> *mut c_void {
    assert!(!pointer.is_null(), "{:?}", CStr::from_ptr(dlerror()));
    pointer
}

unsafe fn symbol<Function>(library: *mut c_void, name: &str) -> Function {
    let name = CString::new(name).unwrap();
    transmute_copy(&found(dlsym(library, name.as_ptr())))
}

unsafe fn check(status: i32, error: &Error) {
    assert!(status == 0, "{:?}", CStr::from_ptr(error.as_ptr()));
}

fn view(data: *mut i32, shape: &'static [i64; 2], strides: &'static [i64; 2]) -> View {
    let (shape, strides) = (shape.as_ptr(), strides.as_ptr());
    View {
        data,
        device: [1, 0],
        ndim: 2,
        dtype: Dtype(0, 32, 1),
        shape,
        strides,
        byte_offset: 0,
    }
}

unsafe extern "C" fn drop_matrix(matrix: *mut c_void) {
    drop(Box::from_raw(matrix.cast::<[i32; 6]>()));
    println!("released");
}

fn main() {
    let path = CString::new(
        std::env::args()
            .nth(1)
            .expect("pass the path of libcolxchg"),
    )
    .unwrap();
    unsafe {
        let library = found(dlopen(path.as_ptr(), RTLD_NOW));
        let from_view: FromView = symbol(library, "colxchg_from_view");
        let to_arrow: ToArrow = symbol(library, "colxchg_to_arrow");
        let copy: CopyViews = symbol(library, "colxchg_copy");
        let release: Release = symbol(library, "colxchg_column_release");

        // The column takes the matrix, and drops it after the last export.
        let matrix: *mut i32 = Box::into_raw(Box::new([0, 1, 2, 3, 4, 5])).cast();
        let (mut error, mut column) = ([0; 1024], null_mut());
        let mut array = MaybeUninit::<ArrowArray>::uninit();
        let rows = view(matrix, &[2, 3], &[3, 1]);
        check(
            from_view(
                &rows,
                drop_matrix,
                matrix.cast(),
                null(),
                &mut column,
                &mut error,
            ),
            &error,
        );
        check(
            to_arrow(column, null(), null_mut(), array.as_mut_ptr(), &mut error),
            &error,
        );
        release(column);
        let mut array = array.assume_init();
        let shared = *(**array.children).buffers.add(1) == matrix.cast_const().cast();
        println!("rows: {} shared: {shared}", array.length);

        let mut transposed = [0; 6];
        let dst = view(transposed.as_mut_ptr(), &[3, 2], &[2, 1]);
        check(
            copy(&dst, &view(matrix, &[3, 2], &[1, 3]), null(), &mut error),
            &error,
        );
        println!("transposed: {transposed:?}");
        array.release.unwrap()(&mut array);
    }
}
