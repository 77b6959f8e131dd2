"""Reading a transformers checkpoint: its weights, its tokenizer, its task and its history."""
