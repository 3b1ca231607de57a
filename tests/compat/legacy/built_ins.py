# Built-ins and modules whose results have changed.
import itertools, operator, random, re, string
from itertools import izip, ifilter
import numpy as np

print filter(str.isalpha, 'c-a-t') * 2, filter(None, (0, 1)), filter(None, [0, 2])
print map(None, [1, 2], [3]), map(lambda a, b: b, [1, 2], [5]), map(range, [1, 2]), map(None, 'ab')
print list(izip('a', [1])), list(ifilter(None, [0, 1])), list(itertools.imap(abs, [-1]))
print apply(max, (1, 2)), operator.div(7, 2), hash('word'), hash(''), bytes(3), b'a' == 'a'
print re.split(' *', 'a  b'), re.split(r'(,)?', 'a,b'), re.compile(r'\W*').split('x, y z', 1)
print re.sub('x*', '-', 'abxd'), re.findall(r'^|\w+', 'two words'), re.subn(r'\s*', '', 'a b')
print re.sub('A', 'x', 'aa', 1, re.I), re.split('b', 'aBc', flags=re.I), re.findall('(a)(b*)', 'aab')
print 'gattaca'.translate(string.maketrans('acgt', 'tgca')), 'a,b!'.translate(None, ',!')
print string.join(string.split('a b'), '+'), 'ab'.encode('hex'), '6162'.decode('hex'), '\user'
print unicode('ab', 'utf-8'), unicode(0.1 * 3), isinstance(u'a', unicode), ur'\d', unichr(97)
print type(u'a'.encode('utf-8')) == str, len(chr(200) + chr(1)), ord(chr(200))
for seed in 4, 'text', 2.5:
    random.seed(seed)
    print random.sample(np.arange(9), 2), random.sample({1: 0, 2: 0}, 1), random.randrange(9.0)
import base64, sys, zlib
print oct(8), isinstance(sys.stderr, file), base64.b64encode('ab'), zlib.decompress(zlib.compress('ab'))
