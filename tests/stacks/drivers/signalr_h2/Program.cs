using System.Net;
using System.Security.Cryptography.X509Certificates;
using System.Text.Json;
using Microsoft.AspNetCore.SignalR;

var b = WebApplication.CreateBuilder();
b.Services.AddSignalR();
b.WebHost.ConfigureKestrel(k => k.Listen(IPAddress.Parse(b.Configuration["HOST"]), int.Parse(b.Configuration["PORT"]),
    o => o.UseHttps(X509Certificate2.CreateFromPemFile("cert.pem", "key.pem"))));
var app = b.Build();
app.MapGet("/", () => Results.Content("<!doctype html><link rel=icon href=data:,><title>game</title>", "text/html"));
app.MapHub<Game>("/game");
app.Lifetime.ApplicationStarted.Register(() => Console.WriteLine("READY"));
app.Run();

class Game(IHostApplicationLifetime life) : Hub {
    public void Input(JsonElement body) {}
    public void Chat(JsonElement body) {}
    public override async Task OnConnectedAsync() { _ = Play(Clients.Caller); }
    public override async Task OnDisconnectedAsync(Exception e) { _ = Task.Delay(2000).ContinueWith(_ => life.StopApplication()); }
    static async Task Play(IClientProxy c) {
        int state = 0, score = 0;
        for (int t = 0; t < 120; t++) {
            await c.SendAsync("state", new { tick = t, players = Enumerable.Range(0, 2 + t % 3).Select(id => new { id, x = t * 1.5 + id, y = 200 - t }) }); state++;
            if (t % 10 == 5) { await c.SendAsync("score", new { red = t, blue = t / 2 }); score++; }
            await Task.Delay(50);
        }
        Console.WriteLine("SENT " + JsonSerializer.Serialize(new { state, score }));
    }
}
