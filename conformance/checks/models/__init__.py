"""The area `models`: small networks, run and trained whole.

A reproducer carries a copy of its network, so the networks may use nothing but torch.

No gradient may jump where rounding could decide the side, as at a ReLU's kink, or at a tie in a
max-pool or a router. Each network says how it avoids that.
"""
