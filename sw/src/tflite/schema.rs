//! The part of TensorFlow Lite's schema that Systole reads. A slot is a field's position in its table in `schema.fbs`.

use super::flatbuffer::{DAMAGED, File, Table};
use crate::onnx::import::{Outcome, refuse};
use crate::onnx::proto::Type;
use crate::validate::MAX_NODES;
use prost::bytes::Bytes;

/// `BuiltinOperator`, in order, as far as the StableHLO operators.
const BUILTINS: &str = "ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE \
    EMBEDDING_LOOKUP FLOOR FULLY_CONNECTED HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D LOCAL_RESPONSE_NORMALIZATION \
    LOGISTIC LSH_PROJECTION LSTM MAX_POOL_2D MUL RELU RELU_N1_TO_1 RELU6 RESHAPE RESIZE_BILINEAR RNN SOFTMAX \
    SPACE_TO_DEPTH SVDF TANH CONCAT_EMBEDDINGS SKIP_GRAM CALL CUSTOM EMBEDDING_LOOKUP_SPARSE PAD \
    UNIDIRECTIONAL_SEQUENCE_RNN GATHER BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND TRANSPOSE MEAN SUB DIV SQUEEZE \
    UNIDIRECTIONAL_SEQUENCE_LSTM STRIDED_SLICE BIDIRECTIONAL_SEQUENCE_RNN EXP TOPK_V2 SPLIT LOG_SOFTMAX DELEGATE \
    BIDIRECTIONAL_SEQUENCE_LSTM CAST PRELU MAXIMUM ARG_MAX MINIMUM LESS NEG PADV2 GREATER GREATER_EQUAL LESS_EQUAL \
    SELECT SLICE SIN TRANSPOSE_CONV SPARSE_TO_DENSE TILE EXPAND_DIMS EQUAL NOT_EQUAL LOG SUM SQRT RSQRT SHAPE POW \
    ARG_MIN FAKE_QUANT REDUCE_PROD REDUCE_MAX PACK LOGICAL_OR ONE_HOT LOGICAL_AND LOGICAL_NOT UNPACK REDUCE_MIN \
    FLOOR_DIV REDUCE_ANY SQUARE ZEROS_LIKE FILL FLOOR_MOD RANGE RESIZE_NEAREST_NEIGHBOR LEAKY_RELU \
    SQUARED_DIFFERENCE MIRROR_PAD ABS SPLIT_V UNIQUE CEIL REVERSE_V2 ADD_N GATHER_ND COS WHERE RANK ELU \
    REVERSE_SEQUENCE MATRIX_DIAG QUANTIZE MATRIX_SET_DIAG ROUND HARD_SWISH IF WHILE NON_MAX_SUPPRESSION_V4 \
    NON_MAX_SUPPRESSION_V5 SCATTER_ND SELECT_V2 DENSIFY SEGMENT_SUM BATCH_MATMUL PLACEHOLDER_FOR_GREATER_OP_CODES \
    CUMSUM CALL_ONCE BROADCAST_TO RFFT2D CONV_3D IMAG REAL COMPLEX_ABS HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT \
    HASHTABLE_SIZE REDUCE_ALL CONV_3D_TRANSPOSE VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE BROADCAST_ARGS \
    RANDOM_STANDARD_NORMAL BUCKETIZE RANDOM_UNIFORM MULTINOMIAL GELU DYNAMIC_UPDATE_SLICE RELU_0_TO_1 \
    UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_SUM ATAN2 UNSORTED_SEGMENT_MIN SIGN BITCAST \
    BITWISE_XOR RIGHT_SHIFT";

const CUSTOM: i32 = 32;
const MAX_TENSORS: usize = 4 * MAX_NODES;
/// Names are cut to this many characters.
const MAX_NAME: usize = 128;

pub struct Model<'a, 'b> {
    pub tensors: Vec<Tensor>,
    pub operators: Vec<Operator<'a, 'b>>,
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
}

pub struct Tensor {
    /// The first of the names of the layers that were fused into it.
    pub name: String,
    pub shape: Vec<i64>,
    /// The shape, with -1 for each axis that may vary. It may be empty.
    pub signature: Vec<i32>,
    /// Its type, or why it cannot be used.
    pub of: Result<Type, &'static str>,
    /// Empty unless it is a constant.
    pub data: Bytes,
    /// `real = (code - zero_point) * scale`, for the whole tensor or along `axis`. Empty unless it holds such codes.
    pub scales: Vec<f32>,
    pub zero_points: Vec<i64>,
    pub axis: i64,
    pub is_variable: bool,
}

pub struct Operator<'a, 'b> {
    /// A builtin's name in the schema, or `custom.` and its own.
    pub name: String,
    /// `None` where an optional one is left out.
    pub inputs: Vec<Option<usize>>,
    pub outputs: Vec<usize>,
    pub options: Table<'a, 'b>,
    pub custom_options: Vec<u8>,
}

fn widened(list: Vec<i32>) -> Vec<i64> {
    list.into_iter().map(i64::from).collect()
}

fn short(name: &str) -> String {
    name.split(';').next().unwrap_or_default().chars().take(MAX_NAME).collect()
}

fn data_type(code: u8) -> Result<Type, &'static str> {
    Ok(match code {
        0 => Type::Float,
        1 => Type::Float16,
        2 => Type::Int32,
        3 => Type::Uint8,
        4 => Type::Int64,
        6 => Type::Bool,
        7 => Type::Int16,
        9 => Type::Int8,
        10 => Type::Double,
        15 => Type::Uint32,
        16 => Type::Uint16,
        17 => Type::Int4,
        18 => Type::Bfloat16,
        _ => return Err("holds no plain numbers"),
    })
}

fn buffer(table: Table, file: &Bytes) -> Outcome<Bytes> {
    // Weights may also follow the FlatBuffer itself.
    let [offset, size] = [table.number::<u64>(1)?, table.number(2)?].map(|number| number as usize);
    let span = if offset > 1 { offset..offset.saturating_add(size) } else { table.span::<u8>(0)? };
    file.get(span).map(|data| file.slice_ref(data)).ok_or(DAMAGED.into())
}

impl Tensor {
    fn read(table: Table, buffers: &[Bytes]) -> Outcome<Self> {
        let (quantisation, buffer) = (table.table(4)?, table.number::<u32>(2)? as usize);
        let of = if table.table(6)?.is_present() {
            Err("is sparse")
        } else if quantisation.number::<u8>(4)? != 0 {
            Err("is quantised by blocks, or in a custom way")
        } else if table.number::<u32>(10)? != 0 {
            Err("lies in another file")
        } else {
            data_type(table.number(1)?)
        };
        let mut scales: Vec<f32> = quantisation.list(2)?;
        if of.is_ok_and(Type::is_real) || scales == [0.0] {
            scales.clear();
        }
        Ok(Self {
            name: short(&table.text(3)?),
            shape: widened(table.list(0)?),
            signature: table.list(7)?,
            of,
            data: if buffer == 0 { Bytes::new() } else { buffers.get(buffer).ok_or(DAMAGED)?.clone() },
            scales,
            zero_points: quantisation.list(3)?,
            axis: quantisation.number::<i32>(6)?.into(),
            is_variable: table.flag(5)?,
        })
    }
}

fn operator_name(table: Table) -> Outcome<String> {
    // The first field has the code in older files, and stops at 127 in newer ones.
    let code = i32::from(table.number::<i8>(0)?).max(table.number(3)?);
    Ok(match BUILTINS.split_whitespace().nth(code as usize) {
        _ if code == CUSTOM => format!("custom.{}", short(&table.text(1)?)),
        Some(name) => name.into(),
        None => format!("builtin_{code}"),
    })
}

impl<'a, 'b> Model<'a, 'b> {
    /// The main subgraph of `file`, whose contents are `bytes`.
    pub fn read(file: &'a File<'b>, bytes: &Bytes) -> Outcome<Self> {
        let root = file.root()?;
        let version: u32 = root.number(0)?;
        if version != 3 {
            refuse!("it has version {version} of the schema, and only version 3 is supported");
        }
        let buffers = root.tables(4, MAX_TENSORS, "buffers")?.into_iter().map(|table| buffer(table, bytes));
        let buffers = buffers.collect::<Outcome<Vec<_>>>()?;
        let names = root.tables(1, MAX_NODES, "kinds of operator")?.into_iter().map(operator_name);
        let names = names.collect::<Outcome<Vec<_>>>()?;
        let graph = *root.tables(2, MAX_NODES, "subgraphs")?.first().ok_or("it has no graph")?;
        let tensors = graph.tables(0, MAX_TENSORS, "tensors")?.into_iter().map(|table| Tensor::read(table, &buffers));
        let tensors = tensors.collect::<Outcome<Vec<_>>>()?;

        let index = |at: i32| usize::try_from(at).ok().filter(|&at| at < tensors.len()).ok_or(DAMAGED.to_owned());
        let room = std::cell::Cell::new(4 * MAX_TENSORS);
        let listed = |table: Table, slot| {
            let list = table.list::<i32>(slot)?;
            room.set(room.get().checked_sub(list.len()).ok_or("its operators have too many inputs and outputs")?);
            Outcome::Ok(list.into_iter())
        };
        let indices = |table: Table, slot| listed(table, slot)?.map(index).collect::<Outcome<Vec<_>>>();
        let operator = |table: Table<'a, 'b>| {
            let inputs = listed(table, 1)?.map(|at| (at != -1).then(|| index(at)).transpose());
            Ok(Operator {
                name: names.get(table.number::<u32>(0)? as usize).ok_or(DAMAGED)?.clone(),
                inputs: inputs.collect::<Outcome<_>>()?,
                outputs: indices(table, 2)?,
                options: table.table(4)?,
                custom_options: table.list(5)?,
            })
        };
        let operators = graph.tables(3, MAX_NODES, "operators")?.into_iter().map(operator).collect::<Outcome<_>>()?;
        let (inputs, outputs) = (indices(graph, 1)?, indices(graph, 2)?);
        Ok(Self { tensors, operators, inputs, outputs })
    }
}

impl Operator<'_, '_> {
    /// An `int` among its options.
    pub fn int(&self, slot: u16, default: i32) -> Outcome<i64> {
        self.options.number_or(slot, default).map(i64::from)
    }

    pub fn ints(&self, slot: u16) -> Outcome<Vec<i64>> {
        self.options.list(slot).map(widened)
    }
}
