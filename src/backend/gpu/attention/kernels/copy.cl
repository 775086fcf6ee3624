// Copies between a tensor with any strides, alignment and byte order, and one that kernels can use.

TF_KERNEL(TF_THREADS)
attention(TF_POINTER_PARAMETER(from), TF_POINTER_PARAMETER(to), const struct CopyParameters p) {
  const int size = p.element_bytes;
  for (i64 i = (i64)tf_block() * TF_THREADS + tf_thread(); i < p.elements;
       i += (i64)p.blocks * TF_THREADS) {
    const i64 line = i / p.to_columns, column = i - line * p.to_columns;
    const i64 matrix = line / p.rows, row = line - matrix * p.rows;
    const i64 batch = matrix / p.heads, head = matrix - batch * p.heads;
    const TF_GLOBAL char* source = TF_POINTER(from) + batch * p.from.batch + head * p.from.head +
                                   row * p.from.row + column * p.from.column;
    TF_GLOBAL char* target = TF_POINTER(to) + batch * p.to.batch + head * p.to.head +
                             row * p.to.row + column * p.to.column;
    for (int byte = 0; byte < size; ++byte) {
      target[byte] = column < p.from_columns ? source[p.swaps_bytes ? size - 1 - byte : byte] : 0;
    }
  }
}
