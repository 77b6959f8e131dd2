"""Early exits: small models that imitate the encoder, so that easy texts need not run every layer.

The student is the exit that reads the tokens before any layer has run. The others read a layer's output. Here, an
exit is known by the number of layers that have run when it answers, which is 0 for the student.
"""
