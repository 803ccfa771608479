from protolens.data.drawn.scene import draw_scene


def test_a_drawn_creature_fills_at_most_a_third_of_its_frame():
    for seed in range(40):
        left, top, right, bottom = draw_scene(seed % 9, seed).mask("creature").getbbox()
        assert (right - left) * (bottom - top) <= 256**2 / 3
    assert draw_scene(3, 5).picture == draw_scene(3, 5).picture
