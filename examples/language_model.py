"""Samples text from distilgpt2 with a cache, and decodes it as it goes, under one decorator.

Needs `pip install "transformers<5" tf-keras`, and downloads the model on its first run.
"""

import time

import tensorflow as tf

import autoconvert


def sampler(model, show):
    def sample(ids, count, seed):
        output, tokens = model(ids, use_cache=True), []
        for step in range(count):
            best = tf.math.top_k(output.logits[:, -1] / 0.8, 20)
            choice = tf.random.stateless_categorical(best.values, 1, [seed, step])
            token = tf.gather(best.indices, choice, batch_dims=1)
            tokens.append(int(token[0, 0]))
            show(tokens[-1])
            output = model(token, past_key_values=output.past_key_values, use_cache=True)
        return tokens

    return sample


def load(name="distilbert/distilgpt2"):
    """`from_pretrained` of Transformers 4.57 fails on safetensors for a TensorFlow model, so this does its steps."""
    import transformers
    from safetensors.numpy import load_file
    from transformers.modeling_tf_pytorch_utils import load_pytorch_state_dict_in_tf2_model

    model = transformers.TFGPT2LMHeadModel(transformers.AutoConfig.from_pretrained(name))
    model.build_in_name_scope()
    weights = load_file(transformers.utils.cached_file(name, "model.safetensors"))
    return transformers.AutoTokenizer.from_pretrained(name), load_pytorch_state_dict_in_tf2_model(model, weights)


def main():
    tokeniser, model = load()
    ids = tokeniser("The compiler said", return_tensors="tf").input_ids
    sample = sampler(model, lambda token: print(tokeniser.decode([token]), end="", flush=True))
    for name, function in [("eager", sample), *[("autoconvert", autoconvert.convert(sample))] * 3]:
        start = time.perf_counter()
        function(ids, 30, 0)
        print(f"\n{name}: {time.perf_counter() - start:.1f} s\n")


if __name__ == "__main__":
    main()
