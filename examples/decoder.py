"""Greedy decoding with a growing cache and a Python list, until the end token."""

import tensorflow as tf

import autoconvert

VOCABULARY, WIDTH, END = 20, 16, 0


class Decoder(tf.Module):
    def __init__(self):
        self.embedding = tf.Variable(tf.random.stateless_normal([VOCABULARY, WIDTH], [0, 1]))
        self.mixing = tf.Variable(tf.random.stateless_normal([WIDTH, WIDTH], [0, 2]))
        self.tokens_made = 0

    def generate(self, token, limit):
        tokens, cache = [token], tf.zeros([0, WIDTH])
        while len(tokens) < limit and tokens[-1] != END:
            x = tf.gather(self.embedding, tokens[-1])[None]
            cache = tf.concat([cache, x], axis=0)
            context = tf.nn.softmax(tf.matmul(x, cache, transpose_b=True) / WIDTH) @ cache
            logits = tf.matmul(context @ self.mixing, self.embedding, transpose_b=True)
            tokens.append(tf.argmax(logits[0], output_type=tf.int32))
            self.tokens_made += 1
        return tf.stack(tokens)


def main(decorate=autoconvert.convert):
    decoder = Decoder()
    generate = decorate(decoder.generate)
    sentences = [generate(tf.constant(first), tf.constant(12)) for first in (3, 7, 11)]
    print(*(sentence.numpy() for sentence in sentences), f"{decoder.tokens_made} tokens made", sep="\n")
    return sentences, decoder.tokens_made


if __name__ == "__main__":
    main()
