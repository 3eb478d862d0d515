// Trains a float32 text classifier, an embedding table and a hidden layer, on minibatches.

#include <xtape/xtape.hpp>

using xtape::DType;
using xtape::Tensor;

namespace {

constexpr int kWords = 200;
constexpr int kTopics = 4;
constexpr int kLength = 12;
constexpr int kBatch = 64;

struct Documents {
  Tensor words;
  Tensor topics;
};

Tensor random_integers(const xtape::Shape& shape, int seed, int count) {
  return cast(xtape::random_uniform(shape, seed, 0, count), DType::int64);
}

/// Three fifths of a document's words come from its topic's share of the vocabulary.
Documents generate(int count, int seed) {
  const Tensor topics = random_integers({count}, seed, kTopics);
  const Tensor on_topic = expand_dims(topics, 1) +
                          kTopics * random_integers({count, kLength}, seed + 1, kWords / kTopics);
  const Tensor stray = random_integers({count, kLength}, seed + 2, kWords);
  return {where(xtape::random_uniform({count, kLength}, seed + 3) < 0.6, on_topic, stray), topics};
}

Tensor logits(const std::vector<Tensor>& w, const Tensor& words) {
  const Tensor embedded = mean(gather(w[0], words), 1);
  return matmul(relu(matmul(embedded, w[1]) + w[2]), w[3]);
}

}  // namespace

int main() {
  const Documents training = generate(4096, 10);
  const Documents held_out = generate(1000, 20);
  const auto initial = [](const xtape::Shape& shape, int seed) {
    return xtape::random_normal(shape, seed, 0, 0.2, DType::float32);
  };
  std::vector<Tensor> w{initial({kWords, 16}, 1), initial({16, 32}, 2), initial({32}, 3),
                        initial({32, kTopics}, 4)};

  xtape::Adam adam({.learning_rate = 0.01});
  for (int step = 0; step <= 400; ++step) {
    const Tensor batch = random_integers({kBatch}, 100 + step, 4096);
    const Tensor labels = one_hot(gather(training.topics, batch), kTopics, 1.0F, 0.0F);
    xtape::Tape tape;
    tape.watch(w);
    const Tensor loss =
        -sum(labels * log_softmax(logits(w, gather(training.words, batch)))) / kBatch;
    adam.step(w, tape.gradient(loss, w));
    if (step % 100 == 0) {
      std::cout << "step " << step << ": " << loss.dtype() << " loss " << loss << '\n';
    }
  }
  const Tensor accuracy = mean(argmax(logits(w, held_out.words), 1) == held_out.topics);
  std::cout << "accuracy on held-out documents: " << accuracy << '\n';
  return accuracy > 0.95 ? 0 : 1;
}
