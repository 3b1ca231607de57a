# A float has 12 digits however it becomes text, and `print x,` owes its space.
import sys

x = 0.1 * 3
def show(value, template='%s'):
    print str(value), '%s|%r' % (value, value), '{} {:>5} {!s} {!r}'.format(*[value] * 4),
    print template % value, '%(v)s' % {'v': value}, format(value), '{v}'.format(v=value)
show(x)
show(1e12 / 3)
print ' '.join(map(str, [x, 1e11, 1e12, 2.0])), [x], round(7 / 3.0, 13), str(round(1e15))
print 'a',
print
print 'b',
sys.stdout.write('c\n')
print 'd\t', 'e\n',
print 'f',
print 'g'
print >>sys.stdout, 1,
print
print map('{}'.format, [x])
