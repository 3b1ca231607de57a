import os
import random

with open('line_ends.tmp', 'wb') as stream:
    stream.write('a\rb\r\nc\n')
print [line for line in open('line_ends.tmp', 'rU')], len(open('line_ends.tmp').readlines())
os.remove('line_ends.tmp')

random.seed(0)
print random.gammavariate(1, 2), random.gammavariate(2, 2), random.betavariate(1, 1)
