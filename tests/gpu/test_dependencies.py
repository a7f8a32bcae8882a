"""What waits for what, with NVIDIA's own driver and CUPTI."""

from support.cuda_order import OrderOnAnyDriver


class TestOrder(OrderOnAnyDriver):
    pass
