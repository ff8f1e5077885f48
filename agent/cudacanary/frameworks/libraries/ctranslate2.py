"""CTranslate2's GPU test: a language model whose one layer does nothing, so that its logits are a matrix product."""

import tempfile

import numpy
from ctranslate2 import Device, Generator, specs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cudacanary.frameworks.known_answers import KnownAnswers

REHEARSES = True


def compute(device: str, answers: "KnownAnswers") -> None:
    size = len(answers.left)
    tokens, zeros = [str(number) for number in range(size)], numpy.zeros((size, size), "float32")
    model = specs.TransformerDecoderModelSpec.from_config(1, 1, no_final_norm=True)
    decoder, layer = model.decoder, model.decoder.layer[0]
    decoder.scale_embeddings, decoder.position_encodings.encodings = False, zeros
    decoder.embeddings.weight = numpy.array(answers.left, "float32")
    decoder.projection.weight = numpy.array(answers.right, "float32").T.copy()
    for norm in (layer.self_attention.layer_norm, layer.ffn.layer_norm):
        norm.gamma = norm.beta = zeros[0]
    layer.self_attention.linear[0].weight = numpy.tile(zeros, (3, 1))
    layer.self_attention.linear[1].weight = layer.ffn.linear_0.weight = layer.ffn.linear_1.weight = zeros
    model.register_vocabulary(tokens)
    model.config.bos_token = model.config.eos_token = model.config.unk_token = tokens[0]
    model.validate()
    folder = tempfile.mkdtemp()
    model.save(folder)

    logits = Generator(folder, device=device).forward_batch([tokens])
    answers.check_device(logits.device, device)
    answers.check_matmul(numpy.array(logits if device == "cpu" else logits.to_device(Device.cpu)).tolist())
